"""Writes the scenario reference and the JSON Schemas: .venv/bin/python scripts/reference.py"""

from pathlib import Path

from emulab.scenario.reference import generated_files

for name, text in generated_files().items():
    (Path(__file__).resolve().parent.parent / "docs" / name).write_text(text, encoding="utf-8")
    print(f"Wrote docs/{name}")
