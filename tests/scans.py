"""What the MRI tests share. All scans made here are simulated."""

import locale

import nibabel as nib
import numpy as np
import pydicom
import SimpleITK as sitk

from prodroma.files import write_file
from prodroma.mri.simulator import simulated_files

ALONE = {"jobs": 1, "progress": False}


def write_scans(folder, people, crop=False):
    for person, severity in zip(people["id"], people["severity"], strict=True):
        name, scan, labels = simulated_files(person, severity, 1.25 if crop else 2, crop)
        write_file(folder / "images" / name, scan)
        write_file(folder / "labels" / name, labels)


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def save(path, data, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(
        nib.Nifti1Image(np.asarray(data, np.float32), np.eye(4) if affine is None else affine), path
    )
    return path


def reoriented(image, codes):
    turn = nib.orientations.ornt_transform(
        nib.io_orientation(image.affine), nib.orientations.axcodes2ornt(codes)
    )
    return image.as_reoriented(turn)


def write_dicom(nifti, folder, skip=()):
    """By SimpleITK alone, whose axes are DICOM's. The files' names run against the slices."""
    image, writer = sitk.Cast(sitk.ReadImage(nifti), sitk.sitkInt16), sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    folder.mkdir(parents=True)
    directions = np.reshape(image.GetDirection(), (3, 3))[:, :2].T.ravel()
    usual = locale.setlocale(locale.LC_ALL)
    for z in set(range(image.GetDepth())) - set(skip):
        plane = image[:, :, z]
        tags = {
            "0008|0016": "1.2.840.10008.5.1.4.1.1.4",
            "0008|0060": "MR",
            "0020|000e": "2.25.1",
            "0020|0013": str(z),
            "0020|0032": "\\".join(
                f"{v:.4f}" for v in image.TransformIndexToPhysicalPoint((0, 0, z))
            ),
            "0020|0037": "\\".join(f"{v:.6f}" for v in directions),
        }
        for tag, value in tags.items():
            plane.SetMetaData(tag, value)
        writer.SetFileName(folder / f"{999 - z}.dcm")
        writer.Execute(plane)
    # The writer leaves the whole process in the C locale, whose encoding is ASCII.
    locale.setlocale(locale.LC_ALL, usual)
    return folder


def write_frames(folder, data, order):
    """One enhanced MR file of axial slices 2 mm apart, stored in this order."""

    def one(**values):
        item = pydicom.Dataset()
        item.update(values)
        return [item]

    (file,) = one(
        SOPClassUID=pydicom.uid.EnhancedMRImageStorage,
        SeriesInstanceUID="2.25.1",
        Modality="MR",
        SharedFunctionalGroupsSequence=one(
            PlaneOrientationSequence=one(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
            PixelMeasuresSequence=one(PixelSpacing=[1, 1], SliceThickness=2),
        ),
        PerFrameFunctionalGroupsSequence=[
            one(PlanePositionSequence=one(ImagePositionPatient=[0, 0, 5 + 2 * z]))[0] for z in order
        ],
    )
    file.set_pixel_data(data[list(order)].astype(np.uint16), "MONOCHROME2", 16)
    folder.mkdir()
    file.save_as(folder / "frames.dcm", enforce_file_format=True)
    return folder
