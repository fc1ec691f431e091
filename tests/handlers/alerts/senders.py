"""Posts in the shapes of senders that the reader has no rule for.

They are model-written from memory of each tool, and model-labelled. None is a captured post.
"""
# ruff: noqa: E501 (one post a line)

import json


def bot(text="", **parts):
    return {"type": "message", "bot_id": "B0SENDER01", "ts": "1790000000.000100", "text": text, **parts}


def attached(colour, title=None, text=None, top="", **fields):
    fields = [{"title": name.replace("_", " "), "value": value} for name, value in fields.items()]
    return bot(top, attachments=[{"color": colour, "title": title, "text": text, "fields": fields}])


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text}


def blocks(*texts, header=None, context=None, top="", colour=None, **fields):
    made = [{"type": "header", "text": {"type": "plain_text", "text": header}}] if header else []
    made += [{"type": "section", "text": mrkdwn(text)} for text in texts]
    if fields:
        named = [mrkdwn(f"*{name.replace('_', ' ')}*\n{value}") for name, value in fields.items()]
        made.append({"type": "section", "fields": named})
    if context:
        made.append({"type": "context", "elements": [mrkdwn(context)]})
    return bot(top, attachments=[{"color": colour, "blocks": made}]) if colour else bot(top, blocks=made)


def relayed(document):
    return bot(f"```{json.dumps(document, indent=1)}```")


def azure(condition):
    essentials = {"alertRule": "Orders API 5xx", "severity": "Sev1", "monitorCondition": condition}
    return relayed({"schemaId": "azureMonitorCommonAlertSchema", "data": {"essentials": essentials}})


def eventbridge(now, before):
    detail = {"alarmName": "orders-dlq-depth", "state": {"value": now}, "previousState": {"value": before}}
    return relayed({"detail-type": "CloudWatch Alarm State Change", "region": "eu-west-1", "detail": detail})


def alertmanager_webhook(status):
    labels = {"alertname": "KafkaConsumerLag", "service": "ledger"}
    return relayed({"receiver": "slack", "status": status, "alerts": [{"status": status, "labels": labels}]})


# The sender: words of the name, the service if it is labelled, the alert, and its resolve if it sends one.
ALERTS = {
    "new_relic": (
        "Error percentage", None,
        blocks(":red_circle: *Critical priority issue is active*", "*<https://nr.example.com/i/1|Error percentage &gt; 5% for at least 5 minutes on 'cart'>*", Policy="Golden signals"),
        blocks(":large_green_circle: *Critical priority issue is closed*", "*<https://nr.example.com/i/1|Error percentage &gt; 5% for at least 5 minutes on 'cart'>*", Policy="Golden signals"),
    ),
    "splunk_search": (
        "Too many login failures", None,
        bot("Splunk Alert: Too many login failures\nThe alert condition was triggered with 412 results. <https://splunk.example.com/s/1|View results>"),
        None,
    ),
    "splunk_observability": (
        "Queue age", "billing",
        attached("#ea1849", "Critical Alert: Queue age (Billing detector)", "Rule \"Queue age\" triggered at Mon, 21 Sep 2026 15:00:00 GMT.\nSignal value: 912\n{service=billing}"),
        attached("#05ce00", "Back to normal: Queue age (Billing detector)", "Rule \"Queue age\" cleared at Mon, 21 Sep 2026 15:20:00 GMT.\nSignal value: 3\n{service=billing}"),
    ),
    "zabbix": (
        "High CPU utilization", None,
        attached("#E97659", "Problem: High CPU utilization (over 90% for 5m)", Host="db-02", Event_time="2026.09.21 15:01:12", Severity="High", Opdata="Current utilization: 97.2 %"),
        attached("#009900", "Resolved in 12m 3s: High CPU utilization (over 90% for 5m)", Host="db-02", Event_time="2026.09.21 15:13:15", Severity="High", Opdata="Current utilization: 31 %"),
    ),
    "uptime_kuma": (
        "Storefront", None,
        blocks(header="Uptime Kuma Alert", top="Uptime Kuma Alert\n[Storefront] [🔴 Down] connect ECONNREFUSED 10.0.0.4:443", colour="#e01e5a", Message="[Storefront] [🔴 Down] connect ECONNREFUSED 10.0.0.4:443", Time="2026-09-21 15:00:02") | {"username": "Uptime Kuma"},
        blocks(header="Uptime Kuma Alert", top="Uptime Kuma Alert\n[Storefront] [✅ Up] 200 - OK", colour="#2eb886", Message="[Storefront] [✅ Up] 200 - OK", Time="2026-09-21 15:04:02") | {"username": "Uptime Kuma"},
    ),
    "better_stack": (
        "api.example.com", None,
        blocks("*New incident for api.example.com*", Cause="Status 502", Checked_URL="GET https://api.example.com/health", colour="#ff4d4f"),
        blocks("*Automatically resolved api.example.com incident*", Cause="Status 502", Length="4 minutes", colour="#22c55e"),
    ),
    "honeycomb": (
        "Slow checkout spans", None,
        attached("danger", "Triggered: Slow checkout spans", "Currently greater than threshold value (800) with value 1412.5"),
        attached("good", "Resolved: Slow checkout spans", "Currently no longer greater than threshold value (800)"),
    ),
    "azure_json": ("Orders API 5xx", None, azure("Fired"), azure("Resolved")),
    "azure_logic_app": (
        "vm-cpu-high", None,
        bot("Fired:Sev2 Azure Monitor Alert vm-cpu-high on web-vm-3 ( microsoft.compute/virtualmachines ) at 9/21/2026 3:02:11 PM"),
        bot("Resolved:Sev2 Azure Monitor Alert vm-cpu-high on web-vm-3 ( microsoft.compute/virtualmachines ) at 9/21/2026 3:31:40 PM"),
    ),
    "nagios": (
        "Disk Space", None,
        bot("** PROBLEM Service Alert: files-01/Disk Space is CRITICAL **\nDISK CRITICAL - free space: / 412 MB (2%)"),
        bot("** RECOVERY Service Alert: files-01/Disk Space is OK **\nDISK OK - free space: / 9120 MB (44%)"),
    ),
    "icinga": (
        "postgres", "postgres",
        attached("danger", None, ":red_circle: PROBLEM: Service postgres on db-01 transitioned from OK to CRITICAL", Host="db-01", Service="postgres"),
        attached("good", None, ":white_check_mark: RECOVERY: Service postgres on db-01 transitioned from CRITICAL to OK", Host="db-01", Service="postgres"),
    ),
    "rollbar": (
        "KeyError", None,
        attached("#c00000", "<https://rollbar.example.com/i/88|#88 New error: KeyError: 'currency'>", Project="payments", Environment="production"),
        attached("#36a64f", "<https://rollbar.example.com/i/88|#88 Resolved: KeyError: 'currency'>", Project="payments", Environment="production"),
    ),
    "incident_io": (
        "Search results are empty", None,
        blocks(header="INC-412: Search results are empty", Severity="Major", Status="Investigating", Lead="<@U0HUMAN001>"),
        blocks(header="INC-412: Search results are empty", Severity="Major", Status="Closed", Lead="<@U0HUMAN001>"),
    ),
    "argo_cd": (
        "inventory", None,
        attached("#f4c030", "inventory", top=":exclamation: Application inventory has degraded.\nApplication details: <https://argo.example.com/applications/inventory>.", Health_Status="Degraded", Repository="https://git.example.com/inventory"),
        attached("#18be52", "inventory", top=":white_check_mark: Application inventory is healthy.", Health_Status="Healthy", Repository="https://git.example.com/inventory"),
    ),
    "github_failure": (
        "Deploy to production", None,
        attached("#cb2431", "Deploy to production #912", top="Workflow run failed on main", Status=":x: Failure", Commit="`4be91c2`"),
        None,
    ),
    "pingdom": (
        "shop.example.com", None,
        attached("danger", None, "<https://pingdom.example.com/c/1|shop.example.com> is down (Socket timeout)"),
        attached("good", None, "<https://pingdom.example.com/c/1|shop.example.com> is up (was down for 6 minutes)"),
    ),
    "uptime_robot": (
        "Public API", None,
        bot("Monitor is DOWN: Public API ( <https://api.example.com> ) - Reason: HTTP 503 - Service Unavailable"),
        bot("Monitor is UP: Public API ( <https://api.example.com> ). It was down for 3 minutes and 2 seconds."),
    ),
    "healthchecks": (
        "nightly-backup", None,
        attached("danger", None, "“nightly-backup” is DOWN (success signal did not arrive on time).", Period="1 day", Last_Ping="Success, 1 day ago"),
        attached("good", None, "“nightly-backup” is UP.", Period="1 day", Last_Ping="Success, now"),
    ),
    "dynatrace": (
        "Response time degradation", None,
        bot("OPEN Problem P-260912 in environment prod: Response time degradation on Web service catalog"),
        bot("RESOLVED Problem P-260912 in environment prod: Response time degradation on Web service catalog"),
    ),
    "kibana": (
        "Log spike", "gateway",
        bot("Rule 'Log spike' is active:\n- Value: 9213\n- service.name: gateway\n- Conditions Met: count is greater than 1000 over 5m"),
        bot("Rule 'Log spike' has recovered:\n- Value: 12\n- service.name: gateway"),
    ),
    "netdata": (
        "ram in use", None,
        attached("danger", "ram in use = 98.1%", top="cache-1 is critical, `system.ram`, *ram in use = 98.1%*"),
        attached("good", "ram in use (was critical for 9 minutes)", top="cache-1 recovered, `system.ram`, *ram in use (was critical for 9 minutes)*"),
    ),
    "statuspage": (
        "Elevated API errors", None,
        attached("#e67e22", "Elevated API errors", "*Identified* - We have found the cause and are working on a fix."),
        attached("#2fcc66", "Elevated API errors", "*Resolved* - This incident has been resolved."),
    ),
    "eventbridge": ("orders-dlq-depth", None, eventbridge("ALARM", "OK"), eventbridge("OK", "ALARM")),
    "alertmanager_webhook": ("KafkaConsumerLag", "ledger", alertmanager_webhook("firing"), alertmanager_webhook("resolved")),
    "kubernetes_watcher": (
        "CrashLoopBackOff", None,
        bot("Pod shop/cart-7d9f8b6c54-x2k9p is in CrashLoopBackOff, restarted 6 times"),
        None,
    ),
    "airflow": (
        "load_orders", None,
        bot(":red_circle: Task Failed.\n*Task*: load_orders\n*Dag*: warehouse\n*Execution Time*: 2026-09-21T15:00:00+00:00"),
        None,
    ),
    "script_without_a_state": ("replica", None, bot("orders replica is 940 seconds behind the primary"), None),
    "script_about_dns": ("db.internal", None, bot("ingest: host db.internal could not be resolved"), None),
    "script_about_a_report": ("revenue report", None, bot("Daily revenue report failed: connection refused"), None),
    "certificate": ("certificate", None, bot("The certificate for pay.example.com expires in 2 days"), None),
    "own_script": (
        "Nightly export", "exporter",
        bot("ALERT: Nightly export failed\nservice: exporter"),
        bot("RESOLVED: Nightly export failed\nservice: exporter"),
    ),
    "datadog_priority": (
        "Latency p99", "cart",
        attached("danger", "[P1] [Triggered on {service:cart}] Latency p99 is 4.2s"),
        attached("good", "[P1] [Recovered on {service:cart}] Latency p99 is 0.3s"),
    ),
    "grafana_legacy": (
        "API latency", None,
        attached("danger", "[Alerting] API latency", "Latency over 2s"),
        attached("good", "[OK] API latency", "Latency over 2s"),
    ),
    "slo_burn": (
        "error budget", "checkout",
        blocks(header=":fire: FIRING: checkout error budget burn", Service="checkout", Severity="page"),
        blocks(header=":white_check_mark: RESOLVED: checkout error budget burn", Service="checkout"),
    ),
    "script_with_emoji": (
        "checkout", None,
        bot("🔥 checkout is returning 500s (41% of requests)"),
        bot("✅ checkout is back to normal"),
    ),
    "sensu": (
        "5xx rate", None,
        bot("CRITICAL - checkout: 5xx rate 12%"),
        bot("OK - checkout: 5xx rate 0%"),
    ),
    "numbered_incident": (
        "DB connections", "orders",
        attached("#ff0000", "Incident #412 opened: DB connections", Service="orders"),
        attached("#00ff00", "Incident #412 closed: DB connections", Service="orders"),
    ),
    "checkly": (
        "Login flow", None,
        attached("danger", "Check \"Login flow\" has failed", Location="eu-west-1"),
        attached("good", "Check \"Login flow\" has recovered", Location="us-east-1"),
    ),
    "alertmanager_template": (
        "HighMem", "cart",
        attached("danger", "Alert: High memory - critical", "*Description:* mem 93%\n*Details:*\n • *alertname:* `HighMem`\n • *service:* `cart`", top="[FIRING:1] Monitoring Event"),
        attached("good", "Alert: High memory - critical", "*Description:* mem 93%\n*Details:*\n • *alertname:* `HighMem`\n • *service:* `cart`", top="[RESOLVED] Monitoring Event"),
    ),
    "lambda_relay": (
        "cart-latency", None,
        blocks("*Alarm:* cart-latency\n*State:* ALARM\n*Reason:* too slow"),
        blocks("*Alarm:* cart-latency\n*State:* OK\n*Reason:* fine"),
    ),
    "new_relic_legacy": (
        "Apdex", None,
        attached("danger", "Violation opened: Apdex low on cart"),
        attached("good", "Violation closed: Apdex low on cart"),
    ),
    "cronitor": (
        "reindex", None,
        bot("[prod] Job reindex missed its schedule"),
        bot("[prod] Job reindex has recovered"),
    ),
    "fields_only": (
        "Queue depth", "mailer",
        blocks(header="Monitor alert", Monitor="Queue depth", Status="Failing", App="mailer"),
        blocks(header="Monitor alert", Monitor="Queue depth", Status="Passing", App="mailer"),
    ),
    "bare_title": (
        "Disk usage", None,
        attached("danger", "New alert", "Disk usage 91% on db-1"),
        attached("good", "Alert cleared", "Disk usage 60% on db-1"),
    ),
}  # fmt: skip

NOT_ALERTS = {
    "ci_success": attached("good", "CI #913", top="Workflow run succeeded on main", Status=":white_check_mark: Success"),
    "jenkins_success": attached("good", None, "checkout - #212 Success after 3 min 2 sec (<https://ci.example.com/212|Open>)"),
    "pull_request": attached("#36a644", "#412 Fix timeout errors in the payment worker", top="Pull request opened by ana"),
    "argo_synced": attached("#18be52", "inventory", top=":white_check_mark: Application inventory has been successfully synced.", Sync_Status="Synced"),
    "deploy_started": bot(":hourglass: Deployment of error-reporter v2.1.0 to production started"),
    "weekly_digest": blocks("*14* alerts fired, *12* resolved\nNoisiest: HighErrorRate (critical)", header="Weekly alert digest"),
    "sentry_report": attached("#e03e2f", "Your daily summary", "1,204 errors, up 12%. Top issue: TimeoutError"),
    "on_call": bot("Ana is now on call for Platform (escalation level 1). 2 incidents are open."),
    "opsgenie_ack": bot('Ana acknowledged alert <https://og.example.com/2291|#2291> "Disk is full on files-01"'),
    "pagerduty_ack": blocks(":large_yellow_circle: *<https://pd.example.com/i/1|Health check failing>*", context="*Acknowledged* by Ana"),
    "nagios_ack": bot("** ACKNOWLEDGEMENT Service Alert: files-01/Disk Space is CRITICAL **"),
    "maintenance": attached("#3498db", "Scheduled maintenance: database upgrade", "The API will be unavailable for up to 5 minutes."),
    "backup": bot("Nightly backup completed: 412 GB, errors: 0"),
    "autoscaler": bot("Scaled down web from 12 to 8 replicas"),
    "standup": bot("Reminder: stand-up in 10 minutes. Bring your open incidents."),
    "welcome": bot("added an integration to this channel: Datadog"),
    "jira": attached("#2684ff", "OPS-412 Rotate the staging keys", top="Ana created a Task", Status="To Do"),
    "build_fixed": attached("good", "Build #41 fixed on main"),
    "all_well": bot("All systems operational. 0 incidents in the last 24 hours."),
    "terraform": bot("Terraform apply complete! Resources: 2 added, 0 changed"),
    "cost": bot("AWS cost yesterday: $412 (down 3%)"),
    "flag": bot("Feature flag new-checkout was turned on by Ana"),
    "release_notes": attached("good", "v2.3 release notes", "Fixed a crash and two timeout errors"),
    "last_week": bot("Alert report for last week: 41 alerts fired, 3 critical"),
    "checks": bot(":white_check_mark: All checks have passed"),
    "silence": bot("Silence created for HighErrorRate by ana"),
    "approval": attached("warning", "Deployment of cart is waiting for approval"),
    "rota": bot("Ana is on-call for Platform until Monday"),
}  # fmt: skip
