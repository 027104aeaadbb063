"""A small imitation of KITTI's download."""

from PIL import Image

P2 = 'P2: 100 0 62 6 0 100 19 0 0 0 1 0\n'
# The car spans x 0 to 4, y 0 to 1.5 and z 19 to 21 m.
LABELS = """\
Car 0.00 0 -0.10 62.29 19.00 83.37 26.89 1.50 2.00 4.00 2.00 1.50 20.00 0.00
DontCare -1 -1 -10 5.00 6.00 9.00 12.00 -1 -1 -1 -1000 -1000 -1000 -10
"""


def write_kitti(root):
    """Frames 0 and 1 of lists that name four, and one test frame; no LiDAR, not even its pose."""
    files = {'ImageSets/train.txt': '000000\n000002\n', 'ImageSets/val.txt': '000001\n000003'}
    for shade, stem in enumerate(('training/{}/000000', 'training/{}/000001', 'testing/{}/000000')):
        image = root / f'{stem.format("image_2")}.png'
        image.parent.mkdir(parents=True, exist_ok=True)
        Image.new('RGB', (124, 38), (shade, 0, 0)).save(image)
        files[f'{stem.format("calib")}.txt'] = P2
        if shade < 2:
            files[f'{stem.format("label_2")}.txt'] = LABELS
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root
