"""The form of SONiC's config_db: tables of named entries, whose fields are all text."""

Entry = dict[str, str]
Table = dict[str, Entry]
Tables = dict[str, Table]


def entry(**fields: object) -> Entry:
    return {name: str(value) for name, value in fields.items() if value is not None}


def profile(table: Table, stem: str, fields: Entry) -> str:
    """Return the name of the entry with these fields, which is added if there is none."""
    name = next((n for n, own in table.items() if own == fields), f"{stem}_{len(table)}")
    table[name] = fields
    return name
