"""Prints each connection's path and what it had to send again: connections.py RESULT.json"""

import json
import sys
from pathlib import Path

if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
    sys.exit("name a result, such as: python3 connections.py checks/1/result.json")

run = json.loads(Path(sys.argv[1]).read_text())["runs"][0]
print(f"{'path':40}{'packets':>8}{'resent':>8}{'NAKs':>6}{'timeouts':>10}")
for each in run["jobs"]["exchange"]["connections"]:
    path = " > ".join([each["src"], *each["path"], each["dst"]])
    sent, resent = each["data_packets"], each["retransmitted_packets"]
    print(f"{path:40}{sent:8}{resent:8}{each['naks']:6}{each['timeouts']:10}")
