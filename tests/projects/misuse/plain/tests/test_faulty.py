import unittest

import faulty


def test_shelf():
    shelf, seen = faulty.Shelf("jam"), []
    shelf.put(b"fig")
    shelf.put(b"plum")
    shelf.each(seen.append)
    assert (shelf.initial(), shelf.has_second, seen) == (ord("j"), True, [b"fig", b"plum"])


def test_tag():
    tag = faulty.Tag("ripe fig")
    assert tag.initial() == ord("r")


class Functions(unittest.TestCase):
    def test_byte_at(self):
        self.assertEqual(faulty.byte_at(b"fig", 1), ord("i"))

    def test_parse(self):
        self.assertIsNone(faulty.parse(b"fig;"))

    def test_sizes(self):
        self.assertEqual((faulty.room(5), faulty.reserve(5), faulty.twice(5)), (8, None, 10))
        self.assertEqual((faulty.seek(5), faulty.skip_to(5)), (True, False))
        self.assertIsNone(faulty.table(5))

    def test_half(self):
        self.assertEqual(faulty.half(3.0), 1.5)
