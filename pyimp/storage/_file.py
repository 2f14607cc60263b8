"""The saved file: an uncompressed zip archive of one JSON document and the bytes of its arrays."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

from pyimp import __version__
from pyimp._runtime.memory import check_memory
from pyimp.storage._codec import Decoder, Encoder, build
from pyimp.storage._types import FORMAT_VERSION, migrate

_MANIFEST = "pyimp.json"
_MANIFEST_LIMIT = 2**28
_JSON_GROWTH = 30  # Bytes of Python objects that a byte of JSON can become.


class _NewerFormat(ValueError):
    pass


def save(value: Any, path: str | os.PathLike[str]) -> None:
    """Write a result or a pyimp model to one file, which holds JSON and plain arrays and no code.

    The file appears whole or not at all, and replaces any file at `path`. Every later release opens it.

    Parameters
    ----------
    value : a pyimp result or estimator, or a list or dict of them
        One that holds your own estimator, transformer or function is refused, by name.
    path : str or Path

    Examples
    --------
    >>> import pathlib, tempfile, pyimp
    >>> data = pyimp.simcpfa(random_state=0)
    >>> result = pyimp.cpfa(data.X, data.y, nfac=2, method="RDA")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pyimp.save(result, pathlib.Path(folder, "result.pyimp"))
    ...     loaded = pyimp.load(pathlib.Path(folder, "result.pyimp"))
    >>> loaded.measures.equals(result.measures)
    True
    """
    encoder = Encoder()
    document = {
        "format": "pyimp",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "value": encoder.encode(value, type(value).__name__),
    }
    manifest = json.dumps(document, allow_nan=False, separators=(",", ":"))
    if len(manifest) > _MANIFEST_LIMIT:
        raise ValueError(
            f"The labels of this value take {len(manifest):,} bytes; a file holds {_MANIFEST_LIMIT:,}. "
            "Save it in parts."
        )
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path={str(path)!r} is in a folder that does not exist. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.pyimp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            with zipfile.ZipFile(file, "w") as archive:
                # A ZipInfo carries no clock time, so equal values give equal files.
                archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
                for number, array in enumerate(encoder.arrays):
                    archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.tobytes())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, is not pyimp's, or was written in a newer format.
    MemoryError
        If it is too large for the free memory.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(file, os.fstat(file.fileno()).st_size)
        except (MemoryError, _NewerFormat):
            raise
        except Exception as error:  # Damage can surface as nearly any error of zipfile, json or NumPy.
            raise ValueError(
                f"{str(path)!r} is damaged, or was not written by pyimp.save ({str(error)[:200]}). "
                "Restore it from a copy."
            ) from error


def _read(file: IO[bytes], size: int) -> Any:
    with zipfile.ZipFile(file) as archive:
        members, manifest = archive.infolist(), archive.getinfo(_MANIFEST)
        # Nothing is compressed or shared, so the contents can never be larger than the file.
        if any(each.compress_type for each in members) or sum(each.file_size for each in members) > size:
            raise ValueError("its contents are compressed, or claim to be larger than the file")
        if manifest.file_size > _MANIFEST_LIMIT:
            raise ValueError(f"its JSON exceeds {_MANIFEST_LIMIT:,} bytes")
        check_memory(
            2 * size + _JSON_GROWTH * manifest.file_size, "This file", "Open it on a larger machine."
        )
        document = json.loads(archive.read(manifest))
        if document["format"] != "pyimp" or type(document["version"]) is not int or document["version"] < 1:
            raise ValueError("it names no pyimp format")
        if document["version"] > FORMAT_VERSION:
            raise _NewerFormat(
                f"The file has format version {document['version']}, and this pyimp reads up to "
                f"{FORMAT_VERSION}. Upgrade pyimp to {document['written_by']}, which wrote it, or later."
            )
        tree = Decoder(lambda number: archive.read(f"arrays/{number}")).decode(document["value"])
    for version in range(document["version"], FORMAT_VERSION):
        tree = migrate(tree, version)
    return build(tree)
