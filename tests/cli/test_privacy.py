import pytest
from helpers import rainy_clip, save_clip, save_photos


@pytest.mark.parametrize("command", ["lift", "synthesize", "evaluate"])
def test_what_shows_a_private_picture_is_private(prrn, tmp_path, weights_file, command):
    private, output = tmp_path / "private", tmp_path / "out"
    if command == "lift":
        save_clip(private, rainy_clip()[0])
    else:
        save_photos(private, ["1.png"])
    (private / "1.png").chmod(0o600)
    arguments = {
        "lift": [private, "--frames", 2],
        "synthesize": [private],
        "evaluate": ["--set", f"mine={private}", "--weights", weights_file, "--metrics", "entropy"],
    }
    prrn(command, *arguments[command], "-o", output)
    pictures = [path for path in output.rglob("*") if path.suffix in (".png", ".pdf", ".html")]
    assert len(pictures) >= 3
    assert [path for path in pictures if path.stat().st_mode & 0o077] == []
