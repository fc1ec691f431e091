"""In place of session-manager-plugin: records how it was called, then relays to the stand-in instance."""

import json
import os
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from tests.standins.ec2_wire import Relay

if __name__ == "__main__":
    record, variable, *arguments = sys.argv[1:]
    session, ports = json.loads(os.environ[variable]), json.loads(arguments[3])["Parameters"]
    with Path(record).open("a") as file:
        print(json.dumps({"pid": os.getpid(), "supervisor": os.getppid(), "argv": sys.argv[2:]}), file=file)
    instance = (urlsplit(session["StreamUrl"]).hostname, int(ports["portNumber"][0]))
    Relay(("127.0.0.1", int(ports["localPortNumber"][0])), instance)
    threading.Event().wait()
