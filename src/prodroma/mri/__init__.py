"""T1 scans to labels, volumes and grades. It needs the `mri` extra."""

from importlib.util import find_spec

from prodroma.errors import ProdromaError

if not all(map(find_spec, ("SimpleITK", "nibabel", "nilearn", "skimage"))):
    raise ProdromaError('MRI needs the mri extra. In Prodroma\'s folder, run: pip install ".[mri]"')
