"""Finds the libraries of FFmpeg that PyAV's wheel carries, without importing PyAV."""

import os
from importlib.machinery import PathFinder

from . import _native


def find_ffmpeg() -> None:
    spec = PathFinder.find_spec("av")
    for package in (spec and spec.submodule_search_locations) or []:
        for folder in filter(os.path.isdir, [f"{package}.libs", os.path.join(package, ".dylibs")]):
            _native.set_ffmpeg_folder(folder)
