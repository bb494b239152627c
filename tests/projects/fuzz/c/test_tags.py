import wire


def test_number_tag():
    wire.number_tag(b"abcd")


def test_word_tag():
    wire.word_tag("a plain line")
