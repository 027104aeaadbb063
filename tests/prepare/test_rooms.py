"""The generated rooms: their geometry against independent oracles, and their fixed difficulty."""

import itertools

import numpy as np
import pytest
import shapely
import trimesh
from scipy.spatial.transform import Rotation
from scipy.stats import kruskal

from pimae.cli import main
from pimae.io.images import read_color
from pimae.io.infos import read_infos
from pimae.io.points import read_points
from pimae.prepare.rooms import frame_generator, prepare_rooms
from pimae.prepare.rooms.furniture import LABELLED
from pimae.prepare.rooms.raycast import BOX, CYLINDER, ELLIPSOID, Solids, cast
from pimae.prepare.rooms.scene import CLASSES, draw_scene, photograph
from pimae.prepare.rooms.shading import _materials

MESHES = {
    BOX: trimesh.creation.box((2, 2, 2)),
    CYLINDER: trimesh.creation.cylinder(1, 2, sections=256),
    ELLIPSOID: trimesh.creation.icosphere(4),
}


@pytest.fixture(scope='module')
def scenes():
    return [draw_scene(frame_generator(0, index)) for index in range(1, 151)]


@pytest.fixture(scope='module')
def prepared(tmp_path_factory):
    out = tmp_path_factory.mktemp('rooms')
    assert main(['prepare', 'rooms', str(out), '--frames', '20']) == 0
    return out


def items_of(root, split):
    return read_infos(root / f'sunrgbd_infos_{split}.pkl')['data_list']


def in_box_frame(points, box):
    return Rotation.from_euler('z', -box[6]).apply(points - box[:3])


def owner_map(scene, solids):
    hit = cast(solids, scene.view.camera @ scene.view.to_cloud, scene.view.size)[1]
    return np.where(hit >= 0, solids.owners[hit], -1)


@pytest.mark.parametrize('shape', MESHES)
@pytest.mark.parametrize('centre', [(0.3, -0.2, 2.5), (0.8, 0.1, 0.3)], ids=['ahead', 'beside'])
def test_rays_stop_where_they_enter_a_mesh_of_the_solid(shape, centre):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler('xyz', (0.2, -0.15, 0.7)).as_matrix() * (0.3, 0.5, 0.9)
    pose[:3, 3] = centre
    camera = np.array([[12.0, 0, 19.5, 0], [0, 12, 14.5, 0], [0, 0, 1, 0]])
    zero = np.zeros(1, np.int64)
    depth, hit = cast(Solids(zero + shape, pose[None], zero, zero), camera, (30, 40))

    # A convex mesh is entered at the last plane that faces the ray.
    mesh = MESHES[shape].copy().apply_transform(pose)
    v, u = np.indices(depth.shape).reshape(2, -1)
    slope = np.column_stack([(u - 19.5) / 12, (v - 14.5) / 12, u * 0 + 1]) @ mesh.face_normals.T
    at = (mesh.face_normals * mesh.triangles_center).sum(1) / slope
    enter, leave = np.where(slope < 0, at, -1e9).max(1), np.where(slope > 0, at, 1e9).min(1)
    struck = (enter > 0) & (enter < leave - 0.1)
    assert struck.sum() > 8
    np.testing.assert_allclose(depth.ravel()[struck], enter[struck], atol=4e-3)
    assert (hit.ravel()[(enter > leave + 0.1) | (leave < 0)] == -1).all()


def test_each_box_is_the_tightest_around_its_objects_meshes(scenes):
    for scene in scenes[:60]:
        for owner, box in zip(scene.labelled, scene.boxes(), strict=True):
            parts = scene.solids.select(scene.solids.owners == owner)
            assert len(parts.shapes) >= 3
            vertices = [
                trimesh.transform_points(MESHES[shape].vertices, scene.view.to_cloud @ pose)
                for shape, pose in zip(parts.shapes, parts.poses, strict=True)
            ]
            local = in_box_frame(np.vstack(vertices), box)
            np.testing.assert_allclose([-local.min(0), local.max(0)], [box[3:6] / 2] * 2, atol=1e-6)


def test_a_chair_faces_along_its_yaw(scenes):
    for scene in scenes:
        for owner, label, box in zip(scene.labelled, scene.labels(), scene.boxes(), strict=True):
            if CLASSES[label] == 'chair':
                poses = scene.view.to_cloud @ scene.solids.poses[scene.solids.owners == owner]
                local = in_box_frame(poses[:, :3] @ (0, 0, 1, 1), box)
                assert local[local[:, 2].argmax(), 0] < -0.15  # the top of the back is behind


def test_2d_boxes_bound_the_pixels_whose_points_lie_in_the_3d_box(scenes):
    for scene in scenes[:4]:
        boxes_2d = photograph(scene, frame_generator(0, 0)).boxes_2d
        depth = cast(scene.solids, scene.view.camera @ scene.view.to_cloud, scene.view.size)[0]
        v, u = np.indices(depth.shape).reshape(2, -1)
        scaled = np.stack([u, v, u * 0 + 1]) * depth.ravel()
        points = np.linalg.solve(scene.view.camera[:, :3], scaled).T
        above_floor = points[:, 2] > scene.view.to_cloud[2, 3] + 0.0045  # and any rug
        for box, box_2d in zip(scene.boxes(), boxes_2d, strict=True):
            inside = (abs(in_box_frame(points, box)) < box[3:6] / 2 + 1e-4).all(1) & above_floor
            expected = u[inside].min(), v[inside].min(), u[inside].max() + 1, v[inside].max() + 1
            np.testing.assert_allclose(box_2d, expected, atol=2)


def test_nothing_passes_through_anything_else(scenes):
    def footprint(item):
        flat = shapely.box(*-item.size[:2] / 2, *item.size[:2] / 2)
        turned = shapely.affinity.rotate(flat, item.yaw, use_radians=True)
        return shapely.affinity.translate(turned, item.x, item.y)

    for scene in scenes[:50]:
        room, *items = (item for item in scene.items if item.kind != 'rug')
        placed = [(item.z, item.z + item.size[2], footprint(item)) for item in items]
        assert all(footprint(room).contains(shape) for *_, shape in placed)
        for a, b in itertools.combinations(placed, 2):
            assert min(a[1], b[1]) <= max(a[0], b[0]) or not a[2].intersects(b[2])


def test_counts_classes_sizes_yaws_and_cameras(scenes):
    counts = [len(scene.labelled) for scene in scenes]
    assert min(counts) == 3 and 8 <= max(counts) <= 10 and 3.8 < np.mean(counts) < 4.6
    labels = np.concatenate([scene.labels() for scene in scenes])
    boxes = np.vstack([scene.boxes() for scene in scenes])
    shares = np.bincount(labels, minlength=10) / len(labels)
    assert shares.min() > 0.025 and shares.max() < 0.42

    scale = boxes[:, 3:6] / np.array([kind.size for kind in LABELLED.values()])[labels]
    np.testing.assert_allclose([scale.min(0), scale.max(0)], [[0.75] * 3, [1.25] * 3], atol=0.01)
    assert abs(np.corrcoef(scale.T)[np.triu_indices(3, 1)]).max() < 0.15
    assert np.histogram(boxes[:, 6], 12, (-np.pi, np.pi))[0].min() > 0.03 * len(boxes)
    for label in range(10):
        assert (np.histogram(boxes[labels == label, 6], 3, (-np.pi, np.pi))[0] > 0).all()

    assert len({scene.view.size for scene in scenes}) == 4
    pitch = np.degrees(np.arcsin([-scene.view.camera[2, 2] for scene in scenes]))
    assert 4 < pitch.min() < 8 and 26 < pitch.max() < 31


def test_objects_are_partly_hidden_among_distractors_and_none_lacks_a_label(scenes):
    hidden, cut_off, distractors = [], [], []
    for scene in scenes[:60]:
        owners = owner_map(scene, scene.solids)
        pixels = np.bincount(owners.ravel())
        seen = {owner: scene.items[owner] for owner in np.flatnonzero(pixels)}
        assert [owner for owner, item in seen.items() if item.kind in CLASSES] == scene.labelled
        assert pixels[scene.labelled].min() > 0.006 * owners.size
        others = [item for item in seen.values() if item.kind not in (*CLASSES, 'room', 'rug')]
        distractors.append(len(others))
        for owner in scene.labelled:
            alone = owner_map(scene, scene.solids.select(scene.solids.owners == owner)) >= 0
            hidden.append(pixels[owner] < 0.9 * alone.sum())
            cut_off.append(alone[[0, -1]].any() or alone[:, [0, -1]].any())
    assert 0.35 < np.mean(hidden) < 0.55 and 0.35 < np.mean(cut_off) < 0.55
    assert 0.65 < np.mean(np.logical_or(hidden, cut_off)) < 0.85
    assert 4 < np.mean(distractors) < 7


def test_materials_do_not_depend_on_the_class(scenes):
    by_class = [[] for _ in CLASSES]
    for index, scene in enumerate(scenes):
        materials = _materials(scene.solids, frame_generator(1, index))
        for owner, label in zip(scene.labelled, scene.labels(), strict=True):
            by_class[label].append(materials[scene.solids.owners == owner][0])
    assert kruskal(*by_class).pvalue.min() > 0.002
    assert min(np.std(materials, 0)[:3].min() for materials in by_class) > 0.1


def test_depth_has_holes_and_noise_that_grows_with_distance(scenes):
    holes, true, error = [], [], []
    for index, scene in enumerate(scenes[:16]):
        measured = photograph(scene, frame_generator(2, index)).depth
        exact = cast(scene.solids, scene.view.camera @ scene.view.to_cloud, scene.view.size)[0]
        holes.append(np.mean(measured == 0))
        true.append(exact[measured > 0])
        error.append((measured - exact)[measured > 0])
    true, error = np.concatenate(true), np.concatenate(error)
    assert min(holes) > 0.01 and 0.06 < np.mean(holes) < 0.14
    for metres, sigma in ((2, 0.005), (4, 0.017)):
        assert error[abs(true - metres) < 0.1].std() == pytest.approx(sigma, rel=0.25)


def test_stored_points_land_on_their_own_pixels_and_fill_their_boxes(prepared):
    assert [len(items_of(prepared, split)) for split in ('train', 'val')] == [18, 2]
    for item in items_of(prepared, 'train'):
        points = read_points(prepared / 'points' / item['lidar_points']['lidar_path'])
        image = item['images']['CAM0']
        color = read_color(prepared / 'sunrgbd_trainval/image' / image['img_path'])
        scaled = points[:, :3] @ np.array(image['depth2img']).T
        pixels = scaled[:, :2] / scaled[:, 2:] - 1
        np.testing.assert_allclose(pixels, pixels.round(), atol=0.01)
        u, v = pixels.round().astype(int).T
        assert abs(color[v, u] - 255 * points[:, 3:]).mean() < 1.5  # JPEG's loss
        for instance in item['instances']:
            box = np.array(instance['bbox_3d'])
            assert (abs(in_box_frame(points[:, :3], box)) < box[3:6] / 2).all(1).sum() > 100


def test_a_frame_depends_only_on_its_seed_and_number(prepared, tmp_path, monkeypatch):
    monkeypatch.setattr('pimae.io.threads._MAX_THREADS', 0)  # leaves a single thread
    for seed in (0, 1):
        prepare_rooms(tmp_path / str(seed), 3, seed)
    for name in ('points/000003.bin', 'sunrgbd_trainval/image/000003.jpg'):
        assert (tmp_path / '0' / name).read_bytes() == (prepared / name).read_bytes()

    def sizes(root):
        objects = [one for item in items_of(root, 'train') for one in item['instances']]
        return {tuple(one['bbox_3d'][3:6]) for one in objects}

    assert sizes(tmp_path / '0') < sizes(prepared)
    assert sizes(tmp_path / '1').isdisjoint(sizes(prepared))


@pytest.mark.parametrize('option', ['--frames=0', '--frames=1000000', '--seed=-1'])
def test_impossible_requests_are_refused(option, tmp_path, capsys):
    assert main(['prepare', 'rooms', str(tmp_path / 'set'), option]) == 1
    assert option.split('=')[0] in capsys.readouterr().err
