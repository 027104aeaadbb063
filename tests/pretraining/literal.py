"""PiMAE's losses for one batch, read off the paper with no shortcut and none of our code."""

import math

import torch
import torch.nn.functional as F


def farthest_points(cloud, count):
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(torch.cdist(cloud.double(), cloud[chosen].double()).amin(1).argmax()))
    return cloud[chosen]


def sincos(rows, columns, width):
    omega = [10000 ** (-i / (width // 4)) for i in range(width // 4)]
    return torch.tensor(
        [
            [f(x * w) for x in (column, row) for f in (math.sin, math.cos) for w in omega]
            for row in range(rows)
            for column in range(columns)
        ]
    )


class Literal:
    """Uses the tensors of a model with the paper's settings and no dropout, by name."""

    def __init__(self, model):
        self.p = dict(model.named_parameters())

    def linear(self, name, x):
        return x @ self.p[f'{name}.weight'].T + self.p.get(f'{name}.bias', 0)

    def norm(self, name, x, eps, dims=-1):
        x = (x - x.mean(dims, keepdim=True)) / (x.var(dims, False, keepdim=True) + eps).sqrt()
        return x * self.p[f'{name}.weight'] + self.p[f'{name}.bias']

    def block(self, name, x, heads, activation, eps):
        q, k, v = self.linear(
            f'{name}.attention.qkv', self.norm(f'{name}.attention_norm', x, eps)
        ).chunk(3, -1)
        outputs = [
            (q @ k.T / math.sqrt(q.shape[1])).softmax(1) @ v
            for q, k, v in zip(*(t.chunk(heads, -1) for t in (q, k, v)), strict=True)
        ]
        x = x + self.linear(f'{name}.attention.proj', torch.cat(outputs, -1))
        hidden = activation(self.linear(f'{name}.ffn.fc1', self.norm(f'{name}.ffn_norm', x, eps)))
        return x + self.linear(f'{name}.ffn.fc2', hidden)

    def blocks(self, name, x, depth, *settings, position=0):
        for index in range(depth):
            x = self.block(f'{name}.blocks.{index}', x + position, *settings)
        return x

    def position(self, name, xyz):
        return self.linear(f'{name}.fc2', F.gelu(self.linear(f'{name}.fc1', xyz)))

    def pointnet(self, groups, name='backbone.points.embed'):
        everything = (0, 1, 2)
        x = self.norm(f'{name}.norm1', self.linear(f'{name}.fc1', groups), 1e-5, everything)
        x = self.linear(f'{name}.fc2', x.relu())
        x = torch.cat([x.amax(2, keepdim=True).expand_as(x), x], dim=-1)
        x = self.norm(f'{name}.norm3', self.linear(f'{name}.fc3', x), 1e-5, everything)
        return self.linear(f'{name}.fc4', x.relu()).amax(2)

    def losses(self, clouds, images, cameras, hidden_groups, hidden_patches):
        centres = [farthest_points(cloud, 128) for cloud in clouds]
        groups = [
            cloud[torch.cdist(c.double(), cloud.double()).argsort(1)[:, :32]] - c[:, None]
            for cloud, c in zip(clouds, centres, strict=True)
        ]
        visible = [g[~hidden] for g, hidden in zip(groups, hidden_groups, strict=True)]
        embedded = self.pointnet(torch.stack(visible))
        frames = zip(
            centres, groups, embedded, images, cameras, hidden_groups, hidden_patches, strict=True
        )
        return torch.stack([self.frame_losses(*frame) for frame in frames])

    def frame_losses(self, centres, groups, embedded, image, camera, hidden_groups, hidden_patches):
        p, (height, width) = self.p, image.shape[1:]
        rows, columns = height // 16, width // 16
        patches = torch.stack(
            [
                image[:, y : y + 16, x : x + 16].permute(1, 2, 0).flatten()
                for y in range(0, height, 16)
                for x in range(0, width, 16)
            ]
        )
        # Section 3.3: specific encoders, then the shared one.
        x = embedded + self.position('backbone.points.position', centres[~hidden_groups])
        x = x + p['backbone.points.modality'][0]
        point_tokens = self.blocks('backbone.points.encoder', x, 3, 4, F.relu, 1e-5)
        x = self.linear('backbone.image.embed', patches) + sincos(rows, columns, 256)
        x = (x + p['backbone.image.modality'][0])[~hidden_patches]
        image_tokens = self.blocks('backbone.image.encoder', x, 3, 4, F.gelu, 1e-6)
        x = torch.cat([p['backbone.shared.cls_token'][0], image_tokens, point_tokens])
        x = self.blocks('backbone.shared.encoder', x, 3, 4, F.relu, 1e-5)
        _, image_tokens, point_tokens = x.split([1, len(image_tokens), len(point_tokens)])

        # Section 3.4: mask tokens, the shared decoder, then the specific ones.
        image_position = sincos(rows, columns, 192)
        point_position = self.position('neck.specific.points.position', centres)
        parts = []
        for name, tokens, hidden, position in (
            ('image', image_tokens, hidden_patches, image_position),
            ('points', point_tokens, hidden_groups, point_position),
        ):
            x = p[f'neck.specific.{name}.mask_token'][0].repeat(len(hidden), 1)
            x[~hidden] = self.linear(f'neck.specific.{name}.embed', tokens)
            parts.append(x + position + p[f'neck.shared.modality.{name}'][0])
        x = self.blocks('neck.shared.decoder', torch.cat(parts), 1, 3, F.gelu, 1e-6)
        on_image, on_points = self.norm('neck.shared.norm', x, 1e-6).split([len(patches), 128])
        x = self.blocks(
            'neck.specific.image.decoder', on_image + image_position, 2, 3, F.gelu, 1e-6
        )
        on_image = self.norm('neck.specific.image.norm', x, 1e-6)
        x = self.blocks(
            'neck.specific.points.decoder', on_points, 2, 3, F.gelu, 1e-5, position=point_position
        )
        on_points = self.norm('neck.specific.points.norm', x, 1e-5)[hidden_groups]

        # Equation 3, and the image loss.
        predicted = self.linear('heads.points.predict', on_points).view(-1, 32, 3)
        squared = (predicted[:, :, None] - groups[hidden_groups][:, None]).square().sum(-1)
        point_loss = squared.amin(1).mean() + squared.amin(2).mean()
        errors = self.linear('heads.image.predict', on_image) - patches
        image_loss = errors[hidden_patches].square().mean()

        # Equations 1 and 4.
        points = (groups + centres[:, None])[hidden_groups].flatten(0, 1)
        u, v, depth = camera @ F.pad(points, (0, 1), value=1).T
        unit = torch.stack([(u / depth + 0.5) / width, (v / depth + 0.5) / height], dim=-1)
        seen = (depth > 0) & (unit >= 0).all(1) & (unit < 1).all(1)
        feature_map = on_image.detach().T.reshape(1, 192, rows, columns)
        target = F.grid_sample(
            feature_map, 2 * unit[None, None] - 1, padding_mode='border', align_corners=False
        )[0, :, 0].T
        errors = self.linear('heads.cross.predict', on_points).view(-1, 192) - target
        return torch.stack([point_loss, image_loss, errors[seen].square().mean()])
