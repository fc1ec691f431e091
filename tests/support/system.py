"""Three services, ending now: edge calls api, which calls db. The fault is in db."""

import time

from tests.support.outage import as_text, stamped

DB_CAUSE = "FATAL could not open the write-ahead segment: checksum mismatch"
ERRORS = {
    "db": DB_CAUSE,
    "api": "ERROR order {n} was not saved: connection to db:5432 refused",
    "edge": "ERROR POST /orders 502: upstream http://api:8000 answered 500",
}
ROUTINE = {
    "db": "INFO commit {n} took 3ms",
    "api": "INFO saved order {n}",
    "edge": "INFO POST /orders 201 9ms",
}


def system_log(service, error=None, end=None):
    """Fifty minutes, of which the last ten have errors: db's first, then api's, then edge's."""
    end, error = end or time.time() - 5, ERRORS.get(service) if error is None else error
    delay = list(ERRORS).index(service) if service in ERRORS else 0
    routine = ROUTINE.get(service, "INFO served key {n}")
    texts = (error if error and n >= 240 and n % 2 == 0 else routine for n in range(300))
    return as_text(stamped(end - 2993 + 10 * n + delay, text.format(n=n)) for n, text in enumerate(texts))


def write_system(folder, names=("edge", "api", "db")):
    end = time.time() - 5
    for name in names:
        (folder / f"{name}.log").write_text(system_log(name, end=end))


def system_config(folder, **depends_on):
    """`depends_on` has a list for each service, or None to leave the key out."""
    defaults = f'[service_defaults]\nlogs = ["file:{folder}/{{service}}.log"]\nowner = "team-{{service}}"\n'
    return defaults + "".join(
        f"[services.{name}]\n" + ("" if callees is None else f"depends_on = {callees}\n")
        for name, callees in depends_on.items()
    )
