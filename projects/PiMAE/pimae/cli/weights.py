"""``pimae import`` and ``pimae export``."""

import argparse


def register(commands: argparse._SubParsersAction) -> None:
    """Add the commands."""
    summary = 'Turn a checkpoint of the released PiMAE or 3DETR code into ours'
    parser = commands.add_parser('import', help=summary, description=summary)
    parser.add_argument('source', metavar='SRC', help='nothing in it is run')
    parser.add_argument('out', metavar='OUT', help='a .pth or .safetensors file')
    parser.set_defaults(run=_import)

    summary = 'Write a model as .safetensors, or the PiMAE encoder or 3DETR as .onnx'
    parser = commands.add_parser('export', help=summary, description=summary)
    parser.add_argument('source', metavar='CKPT', help='a file, or a Hugging Face repository name')
    parser.add_argument('out', metavar='OUT', help='its ending chooses the format')
    parser.set_defaults(run=_export)


def _import(args: argparse.Namespace) -> None:
    from pimae.export import import_checkpoint

    print(f'Wrote {args.out} from a {import_checkpoint(args.source, args.out)} checkpoint')


def _export(args: argparse.Namespace) -> None:
    from pimae.export import export_checkpoint

    export_checkpoint(args.source, args.out)
    print(f'Wrote {args.out}')
