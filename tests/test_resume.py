from edge_runtime import Transcript
from edge_runtime.cli.resume import Journal

SENTENCES = [Transcript("en", f" Number {at}.", 2.0 * at, 2.0 * at + 1, at, True) for at in range(6)]


def interrupted_run(folder, pieces):
    with Journal(folder / "out.srt", folder / "talk.wav", (), ["transcript"]) as journal:
        for piece in pieces:
            journal.write(piece)
    return journal


def test_an_interruption_while_the_earlier_text_is_repeated_loses_none_of_it(tmp_path):
    (tmp_path / "talk.wav").touch()
    interrupted_run(tmp_path, SENTENCES[:4])
    for repeated in (0, 1, 3):
        assert interrupted_run(tmp_path, SENTENCES[:repeated]).earlier == SENTENCES[:3]
    assert interrupted_run(tmp_path, SENTENCES).earlier == SENTENCES[:3]
    journal = interrupted_run(tmp_path, [])
    assert (journal.earlier, journal.start_s) == (SENTENCES[:5], 9.5)
    assert list(tmp_path.glob(".*")) == [journal.path] and journal.path.stat().st_mode & 0o077 == 0
