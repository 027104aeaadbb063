"""mmdet's DETR (Carion et al., ECCV 2020) with PiMAE's image and shared encoders."""

from typing import Any

import torch
from mmdet.models import detectors as host
from mmdet.models.layers import DetrTransformerDecoder, SinePositionalEncoding
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from pimae.errors import UserError
from pimae.layers.encoder import init_xavier, run_stacks, stacked_encoder
from pimae.layers.stand_ins import use_stand_ins
from pimae.models.heads.anchored import Memory
from pimae.registry import MODELS


@MODELS.register_module()
class DETR(host.DETR):
    """The host's detector, whose ``encoder`` argument is that of :func:`stacked_encoder`."""

    # The host holds each part's config under the part's name until `_init_layers`.
    positional_encoding: Any
    encoder: Any
    decoder: Any

    def _init_layers(self) -> None:
        self.positional_encoding = SinePositionalEncoding(**self.positional_encoding)
        self.embed_dims = 2 * self.positional_encoding.num_feats
        self.encoder = stacked_encoder(self.encoder)
        self.encoder_norm = nn.LayerNorm(self.embed_dims)  # pre-norm blocks leave a raw sum
        self._init_decoder()

    def _init_decoder(self) -> None:
        self.decoder = use_stand_ins(DetrTransformerDecoder(**self.decoder))
        self.query_embedding = nn.Embedding(self.num_queries, self.embed_dims)
        init_xavier(self.decoder)

    def init_weights(self) -> None:
        """Skip the host's own method, which would redraw the pre-trained encoder."""
        host.DetectionTransformer.init_weights(self)

    def forward_encoder(self, feat: Tensor, feat_mask: Tensor | None, feat_pos: Tensor) -> dict:
        """Encode tokens (B, N, C), of which ``feat_mask`` (B, N) marks the padding."""
        mask = None if feat_mask is None else feat_mask[:, None, None]
        tokens = run_stacks(self.encoder, feat, position=feat_pos, mask=mask)
        return dict(memory=self.encoder_norm(tokens))


@MODELS.register_module()
class AnchoredDETR(DETR):
    """The same encoder under a ``pimae.AnchoredHead``, which holds the decoder and its queries."""

    def _init_decoder(self) -> None:
        pass

    def forward_transformer(
        self, img_feats: tuple[Tensor, ...], batch_data_samples: list[DetDataSample]
    ) -> dict:
        inputs, _ = self.pre_transformer(img_feats, batch_data_samples)
        if inputs['feat_mask'] is not None:
            raise UserError('pimae.AnchoredDETR needs images of one size: use keep_ratio=False')
        tokens = self.forward_encoder(**inputs)['memory']
        y, x = ((torch.arange(n, device=tokens.device) + 0.5) / n for n in img_feats[-1].shape[2:])
        centres = torch.cartesian_prod(y, x).flip(-1)
        return dict(memory=Memory(tokens, inputs['feat_pos'], centres))
