"""What is read from an image's bytes agrees with Pillow, which wrote them."""

import io

import PIL.Image
import pytest

from respool.history.images import image_of


def saved(kind, **options):
    file = io.BytesIO()
    PIL.Image.linear_gradient("L").resize((301, 77)).convert("RGB").save(file, kind, **options)
    return file.getvalue()


def turned():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    return exif


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("png", {}),
        ("gif", {}),
        ("jpeg", {"progressive": True, "exif": turned()}),
        ("webp", {}),
        ("webp", {"lossless": True}),
        ("webp", {"exif": turned()}),
    ],
)
def test_the_bytes_decide_the_type_and_the_size(kind, options):
    data = saved(kind, **options)
    image = image_of(data + b"\n", "image/x-wrong")
    assert (image.media_type, image.pixels) == (f"image/{kind}", (301, 77))
    assert all(image_of(data[:length], "").pixels is None for length in range(10))


def test_a_damaged_image_is_kept_without_a_size():
    png = saved("png")
    flipped = png[:60] + bytes([png[60] ^ 1]) + png[61:]
    for data in (png[:-20], flipped, saved("webp")[:-20], saved("jpeg")[:30], saved("bmp"), b"<svg/>"):
        image = image_of(data, "image/png")
        assert (image.blob.data, image.pixels) == (data, None)
