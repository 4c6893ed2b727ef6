"""Writes files into a user's project without ever losing one of theirs, and remembers what it did."""

from dataclasses import dataclass, field
from pathlib import Path

from layergate.errors import UserError


@dataclass
class Changes:
    root: Path
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Files of ours that were there already, with other content."""
    edits: list[str] = field(default_factory=list)

    def write(self, path: str, content: str | bytes, *, report_kept: bool = False) -> None:
        file, data = self.root / path, content.encode() if isinstance(content, str) else content
        if not file.exists():
            self._save(file, data)
            self.written.append(path)
        elif report_kept and file.read_bytes().replace(b"\r\n", b"\n") != data:
            self.kept.append(path)

    def renew(self, path: str, content: bytes) -> None:
        """For a generated file that nobody edits."""
        if not (self.root / path).exists() or (self.root / path).read_bytes() != content:
            self._save(self.root / path, content)
            self.written.append(path)

    def set_aside(self, path: str, folder: str) -> None:
        file = self.root / path
        self._save(self.root / folder / file.name, file.read_bytes())
        file.unlink()
        self.edits = list(dict.fromkeys([*self.edits, f"Renewed the macros. The old ones are in {folder}"]))

    def edit(self, path: str, content: str, what: str) -> None:
        self._save(self.root / path, content.encode())
        self.edits.append(f"Added {what} to {path}")

    def _save(self, file: Path, data: bytes) -> None:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        except OSError as error:
            raise UserError(f"Cannot write {file}: {error.strerror}.") from None
