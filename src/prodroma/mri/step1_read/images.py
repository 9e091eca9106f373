"""Reading NIfTI, MGZ and DICOM, and writing maps on a scan's own grid."""

import gzip
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from nibabel import orientations
from nibabel.affines import from_matvec

from prodroma.arrays import Floats
from prodroma.errors import ScanError
from prodroma.mri.volumes import Box, Grid, Volume

# Of the voxels; and of the brightest value, far more than interpolation overshoots by.
MOST_IN_A_MASK, LEAST_BELOW_ZERO = 0.8, 0.3
MOST_VOXELS = 200_000_000
LEAST_SLICES = 8
SPACING_RANGE = (0.1, 4.0)
# An image with two sides shorter than this, in mm, cannot hold a brain.
CROP_SIDE = 110
# What the description in the header of a simulated scan says.
SIMULATED = "simulated"
_POSITION = "0020|0032"


@dataclass(frozen=True, slots=True)
class Source:
    """An image on disk: one file, or the slices of a DICOM series in order."""

    # Unique in its batch, and used for the files made from it.
    name: str
    files: tuple[Path, ...]
    is_dicom: bool = False
    # Where folders tell them, as in p1/m12/T1.nii.
    person_and_visit: tuple[str, str] | None = None

    @property
    def place(self) -> Path:
        """The file, or the folder of a series."""
        return self.files[0].absolute().parent if self.is_dicom else self.files[0].absolute()

    def stamp(self) -> list[tuple[str, int, int]]:
        """Changes when the image does."""
        return [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in self.files if f.exists()]


@dataclass(frozen=True, slots=True)
class Image:
    """`volume` has its axes turned to run right, forward and up, whatever the file's order."""

    volume: Volume
    file_affine: Floats
    # The header says which way the head lies.
    is_oriented: bool
    simulated: bool = False

    @property
    def is_crop(self) -> bool:
        return bool(np.median(self.volume.grid.extent) < CROP_SIDE)

    def encode(self, name: str, pieces: Sequence[tuple[Box, np.ndarray]], about: str = "") -> bytes:
        """A file on the scan's own grid, zero but for the pieces, in the format of `name`."""
        turn = orientations.io_orientation(self.file_affine)
        shape = np.array(self.volume.data.shape)[turn[:, 0].astype(int)]
        data = np.zeros(shape, np.result_type(*(piece for _, piece in pieces)), order="F")
        upright = orientations.apply_orientation(data, turn)
        for box, piece in pieces:
            np.copyto(upright[box], piece, where=piece != 0)
        image: Any
        if name.lower().endswith((".mgz", ".mgh")):
            image = nib.MGHImage(data, self.file_affine)
        else:
            image = nib.Nifti1Image(data, self.file_affine)
            image.set_qform(self.file_affine, "scanner")
            image.header.set_xyzt_units("mm")
            image.header["descrip"] = about
        is_packed = name.lower().endswith((".gz", ".mgz"))
        return gzip.compress(image.to_bytes(), 3, mtime=0) if is_packed else image.to_bytes()


def _check_shape(shape: tuple[int, ...]) -> None:
    if (volumes := math.prod(shape[3:])) > 1:
        raise ScanError(f"it is a 4-D image of {volumes} volumes. Give a single T1 volume")
    if len(shape) < 3 or min(shape[:3]) < LEAST_SLICES:
        raise ScanError("it has too few slices to be a 3-D scan")
    if math.prod(shape) > MOST_VOXELS:
        raise ScanError(f"it has more than {MOST_VOXELS:,} voxels, which is the limit. Resample it")


def _read_file(path: Path) -> Image:
    image: Any = nib.load(path, mmap=False)
    _check_shape(tuple(map(int, image.shape)))
    affine, is_oriented, simulated = image.affine.copy(), True, False
    if isinstance(image, nib.Nifti1Pair):
        is_oriented = bool(image.header["sform_code"] or image.header["qform_code"])
        simulated = image.header["descrip"] == SIMULATED.encode()
        affine[:3] *= {"meter": 1000, "micron": 0.001}.get(image.header.get_xyzt_units()[0], 1)
    data = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    return Image(Volume(data, affine), affine, is_oriented, bool(simulated))


def _slice_step(corners: Floats) -> Floats:
    steps = np.diff(corners, axis=0)
    step = steps.mean(axis=0)
    if np.abs(steps - step).max() >= 0.2 * np.linalg.norm(step):
        raise ScanError(
            "its slices are unevenly spaced: some are missing, or it is 4-D. Export it again"
        )
    return step


def _in_order_of_place(path: Path, axes: Floats, data: np.ndarray) -> tuple[Floats, np.ndarray]:
    """The corners and frames of a multi-frame file, which may hold them as they were acquired."""
    from pydicom import dcmread

    groups = dcmread(path, stop_before_pixels=True).get("PerFrameFunctionalGroupsSequence", [])
    if len(groups) != len(data) or not all("PlanePositionSequence" in each for each in groups):
        raise ScanError("its frames do not say where they lie. Export it again, a file a slice")
    corners = np.array([g.PlanePositionSequence[0].ImagePositionPatient for g in groups], float)
    order = np.argsort(corners @ np.cross(axes[:, 0], axes[:, 1]))
    return corners[order], data[order]


def _read_series(files: tuple[Path, ...]) -> Image:
    first = sitk.ImageFileReader()
    first.SetFileName(str(files[0]))
    first.ReadImageInformation()
    width, height, frames = first.GetSize()[:3]
    _check_shape((width, height, frames, len(files)) if frames > 1 else (width, height, len(files)))
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames([str(file) for file in files])
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute() if len(files) > 1 else first.Execute()
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    data = sitk.GetArrayFromImage(image).astype(np.float32)
    if len(files) > 1:
        places = [reader.GetMetaData(i, _POSITION).split("\\") for i in range(len(files))]
        corners = np.array(places, float)
    else:
        corners, data = _in_order_of_place(files[0], axes, data)
    axes[:, 2] = _slice_step(corners)
    affine = from_matvec(axes, corners[0])
    # DICOM's axes run to the left and back.
    affine = np.diag([-1.0, -1, 1, 1]) @ affine
    return Image(Volume(data.T, affine), affine, True)


def _darken_background(data: Floats) -> None:
    """A brain that was z-scored within its mask has its background of zeros at mid-grey."""
    sampled = data[::3, ::3, ::3]
    inside = sampled[sampled != 0]
    if not 0 < inside.size < MOST_IN_A_MASK * sampled.size:
        return
    darkest, brightest = np.percentile(inside, [1, 99])
    if -darkest > LEAST_BELOW_ZERO * brightest:
        # A little more, so that the darkest voxel stays apart from the background.
        np.subtract(data, 1.001 * data.min(), out=data, where=data != 0)


def read_image(source: Source) -> Image:
    """Its errors are clauses, to follow the name of the file."""
    try:
        read = _read_series(source.files) if source.is_dicom else _read_file(source.files[0])
    except ScanError:
        raise
    # Each library has its own family of errors for a damaged file.
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        cause = cause.replace(str(source.files[0]), source.files[0].name)
        raise ScanError(f"it cannot be read as an image ({cause}). Export it again") from error
    data, affine = read.volume.data, read.file_affine
    if not np.isfinite(affine).all() or not Grid(data.shape, affine).voxel_volume:
        raise ScanError("its header gives no voxel size or direction. Convert it again")
    spacing = Grid(data.shape, affine).spacing
    if spacing.min() < SPACING_RANGE[0] or spacing.max() > SPACING_RANGE[1]:
        raise ScanError(
            f"its voxels are {' x '.join(f'{side:.3g}' for side in spacing)} mm; each side must "
            f"be from {SPACING_RANGE[0]:g} to {SPACING_RANGE[1]:g} mm"
        )
    turn = orientations.io_orientation(affine)
    upright = np.array(orientations.apply_orientation(data, turn), order="C")
    np.nan_to_num(upright, copy=False, posinf=0, neginf=0)
    _darken_background(upright)
    volume = Volume(upright, affine @ orientations.inv_ornt_aff(turn, data.shape))
    return replace(read, volume=volume)
