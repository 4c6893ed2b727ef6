"""Tells whether a hook's statement changes a table."""

import re

_WRITE = (
    r"\b(insert( or \w+)? into|update|delete from|merge into|truncate( table)?|drop table|alter table"
    r"|create (or replace )?table)( if( not)? exists)? "
)
_KEEPS_ROWS = (
    r" (execute (optimize|expire_snapshots|remove_orphan_files|drop_extended_stats)|set (properties|authorization))"
)


def writes_to(sql: str, schema: str, name: str) -> bool:
    plain = re.sub(r"/\*.*?\*/|--[^\n]*", " ", re.sub(r"\{\{-?\s*this\s*-?\}\}", lambda _: name, sql), flags=re.S)
    words = re.sub(r"\s*\.\s*", ".", " ".join(plain.replace('"', "").lower().split()))
    target = rf"(([^ .]+\.)?{re.escape(schema.lower())}\.)?{re.escape(name.lower())}(?![\w.])"
    return bool(re.search(f"{_WRITE}{target}(?!{_KEEPS_ROWS})", words))
