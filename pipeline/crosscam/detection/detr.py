"""DETR (Carion et al., 2020) as a torch module that returns person boxes and scores."""

from pathlib import Path

from torch import Tensor, nn
from torchvision.ops import box_convert

from crosscam.common.process_state import isolate_imports
from crosscam.networks.layers import Standardise

with isolate_imports():
    from transformers import DetrForObjectDetection


class DetrPersonDetector(nn.Module):
    fits_cuda_graph = False  # its attention masks are inspected on the host

    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.detr, self.standardise = detr, Standardise()
        self._person_class = int((detr.config.label2id or {})["person"])

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        output = self.detr(self.standardise(rgb))
        height, width = int(rgb.shape[2]), int(rgb.shape[3])
        boxes = box_convert(output.pred_boxes.float(), "cxcywh", "xyxy") * rgb.new_tensor([width, height] * 2)
        # DETR's scores saturate near 1. The fourth power maps them close to YOLO's, so both share thresholds.
        return boxes, output.logits.float().softmax(-1)[..., self._person_class] ** 4


def build_detr(directory: Path) -> nn.Module:
    return DetrPersonDetector(DetrForObjectDetection.from_pretrained(directory, attn_implementation="eager")).eval()
