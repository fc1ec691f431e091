"""Every number that decides the state or the order of findings, each with its reason.

`python -m benchmarks.evidence_accuracy` zeroes each `Weight` in turn, to show that it earns its place.
Evidence is in nats: the log of how much likelier the lines are with trouble than without it.
"""


class Weight:
    """Points, which rank the candidates for a finding."""

    # A rare line, as the cause of what followed it.
    NEVER_SEEN = 2.0  # what has happened before with no harm is unlikely to do harm now
    NEW_WORDS = 4.0  # a new mix of familiar words is only the long tail of routine
    REPORTS_A_LIMIT = 1.2  # memory, disk or a quota ran out
    RECURS = 2.0  # with the errors and only then, as a crash does in a loop
    SEVERAL_LINES = 0.7  # for each e-fold: a crash or a restart says more than a passing remark
    DISTANCE = 1.2  # lost for each e-fold of time before the onset
    TOO_LATE = 2.0  # lost for coming after the onset

    # One of several errors that rose together.
    EXCEPTION = 2.0  # it names what went wrong, and where
    SEVERITY = 1.5  # for each level
    ACCESS_LINE = 4.0  # lost: a status says that a request failed, never why
    PASSED_ON = 1.0  # lost: a timeout or a refused connection is usually another's fault
    BEGAN_LATER = 0.7  # lost for each e-fold of time after the onset: one error sets off others
    IN_THE_ALERT = 0.5  # for each of up to three words: of two faults at once, on-call was paged for this one

    # An error in a run that failed: a start-up, a deploy or a build.
    LABELLED = 1.5  # a tool that means "error" puts the word first, shouts it, or adds a colon
    RAISED = 1.0  # an exception names what went wrong, where a message may only announce it
    FIRST_OF_ITS_KIND = 0.6  # a repeat is a retry or a summary
    OPENS_A_CHAIN = 0.5  # of errors in a row, the first has the reason, and its callers only pass it on
    SAYS_SOMETHING = 0.25  # for each of up to eight words
    EXPLAINED = 0.7  # what was expected, or the code at fault, is shown under it
    ONLY_GIVES_UP = 1.5  # lost: an exit code or a count of failures has its reason elsewhere
    FAR_FROM_THE_END = 0.15  # lost for each e-fold in lines: the run got past it
    AFTER_THE_END = 1.5  # lost: tidying up has errors of its own


class Blame:
    """Points, for a service as the reason that its caller is in trouble."""

    # What it shows.
    TROUBLE = 2.0  # lasting errors, slowness, silence or a skipped step; enough if it also came first
    DOWN = 3.0  # nothing that stopped or crashes in a loop can serve its callers
    HINT = 0.5  # one error, or a change: a healthy service has those all day
    CHANGED = 0.5  # its trouble follows a change of its own

    # When.
    CAME_FIRST = 1.5  # or at the same time, as far as two clocks can tell
    CAME_LATER = 1.5  # lost; likewise if it began so long before that it did the caller no harm

    # What ties it to the caller's errors.
    ADDRESSED = 3.0  # they give its host, its port or its client library; enough even if it logs nothing
    MENTIONED = 1.5  # its name may also be an ordinary word
    ECHO = 3.0  # they repeat its words
    SAME_REQUEST = 3.0  # one request went wrong in both

    # What points elsewhere. Each is lost.
    NAMES_ANOTHER = 2.0  # the caller's errors give another service's address
    CALLER_DIED = 2.0  # a crash upsets the services below it too
    OWN_CHANGE = 1.0  # the caller was reloaded at that very moment, so it may now call the wrong place
    OWN_BUG = 1.0  # the caller raises an error of programming, such as a null pointer
    STILL_SERVING = 1.0  # it refuses the caller, yet goes on working, so the address may be wrong
    PASSES_ON = 1.0  # where the links are not known: it only reports others' failures, as a caller does


class Threshold:
    """What it takes to see a signal, and to act on it."""

    # Enough to judge.
    FEWEST_LINES = 5  # with fewer, the absence of errors shows nothing
    FEWEST_LINES_UNDER_ALERT = 10  # it takes more to contradict an alert
    ROUTINE_COUNT = 4  # a pattern is routine if it comes this often,
    ROUTINE_SPREAD = 0.25  # over this share of the log
    ROUTINE_SHARE = 0.6  # a service's log is mostly routine; a start-up or a build says most things once
    ROUTINE_LINES = 20

    # Errors.
    RISE_EVIDENCE = 7.0  # about one false alarm in a thousand patterns
    SURE_EVIDENCE = 12.0  # real errors come in clumps, so with no alert it takes more
    LEAST_RISE = 2.0  # times the earlier rate, both in time and as a share of the lines
    FEWEST_ERRORS = 4
    SHORTEST_BURST = 2.0  # seconds; anything briefer is one event of many lines
    SLIGHT_SHARE = 0.01  # among hundreds of rare patterns, a few always bunch by chance
    WARNING_SHARE = 0.1  # with no alert, warnings must take this much of the log,
    NEW_WARNING_SHARE = 0.02  # or this much if they are new
    CHATTER_SHARE = 0.05  # under an alert, so must a new line that reports no trouble at all
    STOPPED_EVIDENCE = 5.0  # normal traffic in which the errors are absent: the proof of recovery
    LONGEST_PAUSE = 900.0  # seconds between errors that still count as going on
    MOSTLY_ERRORS = 0.4  # a share of lines that is an outage, however long it has lasted
    STEADY_ERRORS = 0.1  # one that bears out an alert about errors
    NO_OTHER_WORK = 0.8  # of the last lines, for retries or warnings to show that the program is stuck
    FAILED_REQUESTS = 0.05  # as does this share of requests, if the alert names no other
    NEW_ERROR_SECONDS = 300.0  # an alert takes up to this long to fire,
    NEW_ERROR_LINES = 150  # and after this much normal traffic, one error is behind us
    CLEAN_LOG_ERRORS = 3  # where more kinds of error came before, one more is no news

    # Slowness.
    SLOWDOWN = 3.0  # times the earlier median
    SURE_SLOWDOWN = 5.0  # with no alert about latency,
    SURE_SECONDS = 1.0  # and only if people would notice
    NOTICEABLE_SECONDS = 0.05
    FEWEST_DURATIONS = 5  # on each side of the step
    USUAL_PART = 0.2  # of the durations, at the start, that show what is usual; the slow may outnumber them
    USUAL_QUANTILE = 0.9  # a slow line must also be slower than this share of those
    SLOW_SHARE = 0.25  # of the lines, for the slowdown to go on; a p95 alert needs no majority
    SLOW_TAIL = 0.05  # or this share, under an alert about latency
    GUESSED_SECONDS = 10.0  # a usual duration with no unit that seems this long is likely in a smaller one

    # Silence.
    SILENCE_GAPS = 3.0  # times the longest pause so far
    MISSED_LINES = 20
    SHORTEST_SILENCE = 20.0  # seconds; a writer's buffer can hold lines back for less
    SURE_SILENCE = 120.0  # with no alert
    DELIVERY_SECONDS = 60.0  # a cloud's last lines arrive up to this late

    # Crash loops and exits.
    FEWEST_STARTS = 3
    BACKOFF = 1.5  # times the pause before; a supervisor waits longer each time, and a timer does not
    LINES_TO_CARRY_ON = 3  # normal ones after an error, to show that the program survived it
    LINES_TO_SURVIVE = 8  # after a crash; requests in flight still finish
    LAST_LINES = 12  # an error among them, with nothing normal after it, is how the log ends
    BUSY_LINES = 100  # of routine, after which one last error is a stray
    CERTAIN = 20.0  # the evidence in a program's own word that it failed

    # Episodes and findings.
    ONE_EPISODE = 120.0  # seconds between the starts of signals that belong together
    MINOR_SHARE = 0.25  # of the commonest error; a rarer one may be its cause
    SLOW_LOOP = 25.0  # seconds between a supervisor's restarts, at least
    NEAR_SECONDS = 5.0  # distance from the onset is counted in these
    ONSET_LINES = 10  # a change of rate is dated only to within so many of its lines
    RARE_COUNT = 2  # before the onset; one more for each RARE_PER lines, up to RARE_MOST
    RARE_PER = 5000
    RARE_MOST = 8
    RECENT_SHARE = 0.3  # of the baseline: a line first seen this late is new, however often it came since
    STRANGE_WORDS = 4  # new ones, that make a line wholly unfamiliar
    FAMILIAR_SHARE = 0.3  # of its points that a line in familiar words keeps, however alarming it sounds
    CAUSE_POINTS = 2.0  # for a rare line to be shown
    BLIP_POINTS = 6.0  # more, since something odd can be found near any passing blip
    RUNNER_UP_POINTS = 6.0  # behind the best

    # Who is affected: a field's value, among failing events and among the rest.
    AFFECTED_EVENTS = 15  # with the field, of each kind; a handful can share a value by chance
    AFFECTED_CARRIERS = 0.3  # of failing events have the field; a failure may log other lines without it
    AFFECTED_GAP = 0.15  # between its share of the failing events and of all
    AFFECTED_ODDS = 6.0  # times as likely to fail; less is a difference, but no place to look
    AFFECTED_DEVIATIONS = 4.5  # standard ones, since hundreds of values are tried
    AFFECTED_TOGETHER = 0.7  # of the failures, for a field's values that stand out
    AFFECTED_ALIKE = 1.25  # times the traffic of the best value, for another to be as telling
    # Across services.
    BLAME_POINTS = 3.0  # to pass the blame to a callee
    CLOSE_POINTS = 1.0  # behind the best, within which the evidence does not separate two services
    SKEW = 5.0  # seconds by which two hosts' clocks may differ
    SPREAD = 15.0  # seconds in which a callee's failure reaches a busy caller,
    TIMEOUT = 65.0  # or this many, if the caller waits for it
    ECHO_WORDS = 2  # of a callee's line, that its caller must repeat,
    ECHO_SHARE = 0.5  # and their share of those that the line alone uses
    LONGEST_REQUEST = 60.0  # seconds; an id that lives longer is a user's or an order's
    FEWEST_STEPS = 5  # requests with a line, and then without it, for the line to have stopped
    ALWAYS = 0.9  # the share of the earlier requests that must have had it
