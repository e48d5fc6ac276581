import io

import numpy as np
import pytest
from PIL import Image

from crosscam.common.text_drawing import render_text
from crosscam.search.drawing import write_contact_sheet

pytestmark = pytest.mark.filterwarnings("error")  # Matplotlib warns of each character that no font has


@pytest.mark.parametrize(
    "names", ["入口 大厅", "정문 후문", "вход зала", "مدخل قاعة", "שער בית", "द्वार कक्ष", "ทาง โถง", "ⴰⴱ ⴳⴷ"]
)
def test_render_text_has_distinct_glyphs_for_each_script(names):
    first, second = (render_text(name, 15) for name in names.split())
    assert min(first.max(), second.max()) > 200
    assert not np.array_equal(first, second)


def test_render_text_joins_arabic_and_orders_hebrew_right_to_left():
    assert render_text("ببب", 30).shape[1] < 2 * render_text("ب", 30).shape[1]
    top_rows = (render_text("לם", 30) > 128).argmax(0)  # only the first letter, lamed, rises above the others
    assert np.where(top_rows > 0, top_rows, 99).argmin() > len(top_rows) / 2


def test_contact_sheet_renders_non_latin_camera_name(tmp_path):
    Image.new("RGB", (8, 16)).save(crop := io.BytesIO(), "JPEG")
    write_contact_sheet(tmp_path / "sheet.png", [(crop.getvalue(), ["入口"])])
    expected = render_text("入口", 12)
    caption = np.asarray(Image.open(tmp_path / "sheet.png"))[268:, 10:, 0][: len(expected), : expected.shape[1]]
    assert np.corrcoef(caption.ravel(), expected.ravel())[0, 1] > 0.99
