"""Plain files in a directory or an object store."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs


def escape_glob(path: str) -> str:
    """Return `path` in the form in which Spark's readers take it literally."""
    return re.sub(r"([*?\[\]{}\\])", r"\\\1", path)


@dataclass(frozen=True)
class StoragePath:
    """The path or URI of a directory or a file, which need not exist yet."""

    uri: str

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return Path(self.uri).is_absolute()

    def _resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return fs.LocalFileSystem(), self.uri
        return fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", re.sub("^dbfs:/+", "file:///dbfs/", self.uri)))

    def _list_entries(self) -> list[fs.FileInfo]:
        file_system, path = self._resolve()
        return file_system.get_file_info(fs.FileSelector(path, allow_not_found=True))

    def list_names(self) -> list[str]:
        return [entry.base_name for entry in self._list_entries()]

    def list_modification_times(self) -> dict[str, float]:
        """Return when each file in this directory was last written, in seconds on the store's clock."""
        return {entry.base_name: entry.mtime_ns / 1e9 for entry in self._list_entries() if entry.is_file}

    def open_file(self) -> pa.NativeFile:
        file_system, path = self._resolve()
        return file_system.open_input_file(path)

    def read_bytes(self) -> bytes:
        with self.open_file() as file:
            return file.read()

    def write_file(self, name: str, content: bytes) -> None:
        """Write a file into this directory in one piece, since Databricks volumes refuse appends."""
        file_system, path = self._resolve()
        file_system.create_dir(path)
        with file_system.open_output_stream(f"{path}/{name}", compression=None) as file:
            file.write(content)

    def delete(self) -> None:
        file_system, path = self._resolve()
        with suppress(FileNotFoundError):
            file_type = file_system.get_file_info(path).type
            if file_type == fs.FileType.Directory:
                file_system.delete_dir(path)
            elif file_type != fs.FileType.NotFound:
                file_system.delete_file(path)
