"""Small imitations of ScanNet's downloads, whose terms forbid passing on the real ones."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pimae.prepare.scannet import prepare_scannet

NYU40 = {'wall': 1, 'floor': 2, 'bed': 4, 'office chair': 5, 'table': 7, 'trash can': 39, 'tv': 25}
SIZES = {
    'bed': (2.0, 1.5, 0.6),
    'office chair': (0.6, 0.6, 0.9),
    'table': (1.3, 0.8, 0.75),
    'trash can': (0.3, 0.3, 0.45),
    'tv': (0.9, 0.1, 0.5),
}


def scene_name(index):
    return f'scene{index:04d}_00'


def make_scan(index, points_per_object=400):
    """A room on its own axes: (N, 6) points, (N,) object numbers, and each object's category and
    (6,) box. The first two objects are the floor and a wall."""
    rng = np.random.default_rng(index)
    objects = [('floor', (0, 0, 0, 8, 6, 0.01)), ('wall', (0, 3, 1.2, 8, 0.01, 2.4))]
    spots = rng.permutation([(x, y) for x in (-2.6, 0, 2.6) for y in (-1.4, 1.4)])
    for category, spot in zip([*SIZES, 'office chair'], spots, strict=True):
        size = SIZES[category] * rng.uniform(0.9, 1.1, 3)
        objects.append((category, (*spot + rng.uniform(-0.2, 0.2, 2), size[2] / 2, *size)))
    # On the faces of each box, so that the points span it exactly.
    unit = rng.uniform(-1, 1, (len(objects), points_per_object, 3))
    unit /= 2 * abs(unit).max(-1, keepdims=True)
    boxes = np.array([box for _, box in objects])
    xyz = (boxes[:, None, :3] + unit * boxes[:, None, 3:]).reshape(-1, 3)
    points = np.hstack([xyz, rng.integers(256, size=xyz.shape)]).astype(np.float32)
    return points, np.arange(len(points)) // points_per_object + 1, objects


def write_metadata(folder, train, val):
    folder.mkdir(parents=True, exist_ok=True)
    for split, indices in (('train', range(train)), ('val', range(train, train + val))):
        names = ''.join(f'{scene_name(index)}\n' for index in indices)
        (folder / f'scannetv2_{split}.txt').write_text(names)
    rows = [f'{row}\t{name}\t{name}\t1\t{id}\n' for row, (name, id) in enumerate(NYU40.items(), 1)]
    header = 'id\traw_category\tcategory\tcount\tnyu40id\n'
    (folder / 'scannetv2-labels.combined.tsv').write_text(header + ''.join(rows))


def write_raw_scans(root, train=2, val=1, points_per_object=400):
    """``scans/sceneXXXX_00/`` with a mesh that is off its room's axes, and ``meta_data/``."""
    write_metadata(root / 'meta_data', train, val)
    for index in range(train + val):
        name = scene_name(index)
        folder = root / 'scans' / name
        folder.mkdir(parents=True)
        points, numbers, objects = make_scan(index, points_per_object)
        alignment = np.eye(4)
        alignment[:3, :3] = Rotation.from_euler('z', 0.5 + index).as_matrix()
        alignment[:3, 3] = -3, 2, -0.1
        vertices = np.zeros(len(points), [('xyz', '<f4', 3), ('rgba', 'u1', 4)])
        vertices['xyz'] = (points[:, :3] - alignment[:3, 3]) @ alignment[:3, :3]
        vertices['rgba'][:, :3] = points[:, 3:]
        header = [
            'ply\nformat binary_little_endian 1.0\ncomment VCGLIB generated',
            f'element vertex {len(points)}',
            *(f'property float {axis}' for axis in 'xyz'),
            *(f'property uchar {channel}' for channel in ('red', 'green', 'blue', 'alpha')),
            'element face 2\nproperty list uchar int vertex_indices\nend_header\n',
        ]
        faces = np.array([(3, (0, 1, 2)), (3, (2, 1, 3))], [('n', 'u1'), ('at', '<i4', 3)])
        mesh = '\n'.join(header).encode() + vertices.tobytes() + faces.tobytes()
        (folder / f'{name}_vh_clean_2.ply').write_bytes(mesh)

        segments = numbers * 100 + np.arange(len(points)) % 3
        groups = [
            {'id': i, 'objectId': i, 'segments': [i * 100 + 100 + j for j in range(3)], 'label': c}
            for i, (c, _) in enumerate(objects)
        ]
        (folder / f'{name}.aggregation.json').write_text(json.dumps({'segGroups': groups}))
        (folder / f'{name}_vh_clean_2.0.010000.segs.json').write_text(
            json.dumps({'sceneId': name, 'segIndices': segments.tolist()})
        )
        matrix = ' '.join(f'{value:.6f}' for value in alignment.ravel())
        (folder / f'{name}.txt').write_text(f'axisAlignment = {matrix} \ncolorHeight = 968\n')
    return root


def write_votenet_arrays(root, train=2, val=1):
    """The same scans as VoteNet exports them: aligned, with boxes of the 18 classes only."""
    write_metadata(root / 'meta_data', train, val)
    folder = root / 'scannet_train_detection_data'
    folder.mkdir()
    for index in range(train + val):
        points, numbers, objects = make_scan(index)
        ids = np.array([NYU40[category] for category, _ in objects], np.uint32)
        boxes = np.column_stack([[box for _, box in objects], ids])[~np.isin(ids, (1, 2, 25))]
        arrays = {
            'vert': points,
            'sem_label': ids[numbers - 1],
            'ins_label': numbers.astype(np.uint32),
            'bbox': boxes,
        }
        for kind, array in arrays.items():
            np.save(folder / f'{scene_name(index)}_{kind}.npy', array)
    return root


def prepared_scannet(folder, train=2, val=1, points_per_object=400):
    """A prepared set in ``folder / 'scannet'``, with five boxes among eight objects a scan."""
    source = write_raw_scans(folder / 'download', train, val, points_per_object)
    prepare_scannet(source, folder / 'scannet')
    return folder / 'scannet'


def instance_image(height, width):
    values = np.zeros((height, width), np.uint16)
    values[:, :10] = 1001  # a wall
    values[5:30, 20:60] = 5002  # a chair of just 1,000 pixels
    values[35:62, 20:57] = 5003  # and one of 999
    values[70:110, 100:120] = values[80:119, 130:150] = 39004  # furniture, in two pieces
    return values


def write_frames(root):
    """Two scenes with different colour cameras, which look down on a floor 1.5 m below."""
    write_metadata(root, 1, 1)
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler('xz', (-140, 70), degrees=True).as_matrix()
    v, u = np.indices((120, 160))
    rays = np.stack([(u - 79.5) / 143, (v - 59.5) / 143, np.ones(u.shape)], -1)
    depth = np.rint(-1500 / (rays @ pose[2, :3])).astype(np.uint16)
    for index, (width, height, focal) in enumerate([(324, 242, 310), (160, 120, 143)]):
        scene = root / 'scannet_frames_25k' / scene_name(index)
        for folder in ('color', 'depth', 'instance', 'pose'):
            (scene / folder).mkdir(parents=True)
        for name, (w, h, f) in {'color': (width, height, focal), 'depth': (160, 120, 143)}.items():
            matrix = np.diag([f, f, 1.0, 1.0])
            matrix[:2, 2] = (w - 1) / 2, (h - 1) / 2
            np.savetxt(scene / f'intrinsics_{name}.txt', matrix)
        color = np.zeros((height, width, 3), np.uint8)
        color[..., 0] = np.linspace(0, 255, width)
        for number, values in (('000000', instance_image(height, width)), ('000100', depth * 0)):
            Image.fromarray(color).save(scene / f'color/{number}.jpg', quality=98, subsampling=0)
            Image.fromarray(depth).save(scene / f'depth/{number}.png')
            Image.fromarray(values).save(scene / f'instance/{number}.png')
            np.savetxt(scene / f'pose/{number}.txt', pose)
    np.savetxt(scene / 'pose/000000.txt', np.full((4, 4), -np.inf))
    return root
