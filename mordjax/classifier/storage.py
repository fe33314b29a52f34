"""A model's folder: `model.json`, and the Orbax checkpoint that it names.

Replacing `model.json` is the one step that turns the old model into the new, so a crash leaves one of them.
Orbax writes to a scratch folder: it reads a path as a pattern, and loses the weights under `run [1]/`.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from mordjax.classifier.description import FORMAT, VERSION, arrays, describe, rebuild
from mordjax.classifier.predictor import PathLike, Predictor
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer, Scaler
from mordjax.files import check_room, write_atomically
from mordjax.runtime import setup

DESCRIPTION = "model.json"
LOCK = ".lock"
MAX_DESCRIPTION_BYTES = 16 << 20
SPARE_BYTES = 1 << 20
"""Room for a checkpoint's small files, and for the weights of any built-in method."""
_WEIGHTS = re.compile(r"weights-[0-9a-f]{12}")
_OURS = re.compile(rf"{_WEIGHTS.pattern}|\.[0-9a-f]{{12}}\.json")


def check_destination(folder: PathLike) -> None:
    """Refuse to save over anything but a model, or on a full disk. Call it before a long training."""
    path = Path(folder).expanduser()
    if (path / DESCRIPTION).exists():
        try:
            _read_description(path)
        except MordjaxError as error:
            raise MordjaxError(f"{error} It was left as it is: choose another --out.") from None
    elif os.path.lexists(path) and not (
        path.is_dir() and all(name == LOCK or _OURS.fullmatch(name) for name in os.listdir(path))
    ):
        raise MordjaxError(
            f"{folder} exists and is not a model, so it was left as it is. Choose another --out."
        )
    nearest = next(parent for parent in (path.absolute(), *path.absolute().parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise MordjaxError(
            f"{folder}: {nearest} is not a folder that you can write to. Choose another --out."
        )
    check_room(nearest, SPARE_BYTES)


def save_model(model: Predictor, folder: PathLike) -> None:
    check_destination(folder)
    path = Path(folder).expanduser().resolve()
    if path.exists():
        return _write(model, path)
    staged = path.with_name(f".{secrets.token_hex(6)}")
    staged.mkdir(parents=True)
    try:
        _write(model, staged)
        try:
            staged.rename(path)
        except OSError:
            if not path.exists():
                raise
            save_model(model, path)  # Another process has made the folder since, and the later save stands.
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _write(model: Predictor, path: Path) -> None:
    from filelock import FileLock

    setup()
    described, tree, weights = describe(model), arrays(model), f"weights-{secrets.token_hex(6)}"
    with FileLock(path / LOCK):
        _write_arrays(tree, path / weights)
        described |= {"weights": weights, "checksum": _checksum(described, _checkpoint_files(path / weights))}
        write_atomically(path / DESCRIPTION, json.dumps(described, indent=1, ensure_ascii=False) + "\n")
        for old in path.iterdir():
            if _OURS.fullmatch(old.name) and old.name != weights:
                remove = shutil.rmtree if old.is_dir() else os.unlink
                remove(old)


def read_model(folder: PathLike, encoder: nn.Module | None, featurizer: Featurizer | None) -> Predictor:
    path = Path(folder).expanduser()
    described = _read_description(path)
    setup()
    try:
        if not _WEIGHTS.fullmatch(described["weights"]):
            raise ValueError("the name of its weights")
        files = _checkpoint_files(path / described["weights"])
        if _checksum(described, files) != described["checksum"]:
            raise ValueError("its weights or scaling do not match their checksum")
        return rebuild(described, _read_arrays(files), encoder, featurizer)
    except MordjaxError as error:
        raise MordjaxError(f"{path}: {error}") from None
    except OSError:  # Such as a file that may not be read, which is no damage.
        raise
    except Exception as error:  # An edited description can fail in any way.
        raise _damaged(path, error) from error


def _checkpoint_files(folder: Path) -> dict[str, bytes]:
    """Not a file manager's litter, nor Orbax's one text file, whose line ends a copy may change."""
    files = (file for file in folder.rglob("[!.]*") if file.is_file() and file.suffix in ("", ".ocdbt"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _checksum(described: dict[str, Any], files: dict[str, bytes]) -> str:
    """Covers the numbers that decide an answer, so that no damaged file is parsed. Names may be edited."""
    numbers = described["window"], described["temperature"], *map(described["scaling"].get, Scaler._fields)
    digest = hashlib.sha256(np.hstack(numbers).astype("<f4").tobytes())
    for name in sorted(files):
        digest.update(files[name])
    return digest.hexdigest()


def _write_arrays(tree: dict[str, Any], path: Path) -> None:
    from orbax.checkpoint import StandardCheckpointer

    with TemporaryDirectory() as scratch:
        # Orbax meets a full disk with hundreds of lines of tracebacks from its threads.
        check_room(Path(scratch), SPARE_BYTES + sum(x.nbytes for x in jax.tree.leaves(tree)))
        with StandardCheckpointer() as checkpointer:
            checkpointer.save(copy := Path(scratch, "weights").resolve(), tree)
        for file in filter(Path.is_file, copy.rglob("*")):
            write_atomically(path / file.relative_to(copy), file.read_bytes())


def _read_arrays(files: dict[str, bytes]) -> dict[str, Any]:
    """By TensorStore, in which Orbax keeps the arrays. Importing Orbax would take far longer than this."""
    import tensorstore as ts

    context, metadata = ts.Context(), json.loads(files["_METADATA"])
    memory = ts.KvStore.open("memory://", context=context).result()
    for name, content in files.items():
        memory[name] = content
    driver = "zarr3" if metadata["use_zarr3"] else "zarr"

    def read(keys: tuple[str, ...]) -> Any:
        store = {"driver": "ocdbt", "base": "memory://", "path": ".".join(keys)}
        return ts.open({"driver": driver, "kvstore": store}, context=context).result().read().result()

    found = {}
    for leaf in metadata["tree_metadata"].values():
        keys = tuple(part["key"] for part in leaf["key_metadata"])
        is_empty = leaf["value_metadata"]["skip_deserialize"]
        found[keys] = {} if is_empty else read(keys)
    return unflatten_dict(found)


def _read_description(path: Path) -> dict[str, Any]:
    file = path / DESCRIPTION
    if not file.is_file() or file.stat().st_size > MAX_DESCRIPTION_BYTES:
        problem = "is not a model" if path.exists() else "does not exist"
        raise MordjaxError(f"{path} {problem}. Give the folder that mordjax train wrote.")
    try:
        described = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(file, error) from None
    if not isinstance(described, dict) or described.get("format") != FORMAT:
        raise MordjaxError(f"{file} is not a mordjax model. Give the folder that mordjax train wrote.")
    if described.get("version") not in range(1, VERSION + 1):
        raise MordjaxError(
            f"{path} has format version {described.get('version')}, and this mordjax reads up to {VERSION}. "
            "Upgrade mordjax to open it."
        )
    return described


def _damaged(path: Path, error: Exception) -> MordjaxError:
    cause = " ".join(str(error).split())
    return MordjaxError(f"{path} is damaged ({cause:.120}). Copy the whole folder again, or train it again.")
