import unittest

from lectern_sdk import Problem, Reply, testing

from lexicon import lexicon


def plan(reply):
    return testing.plan(lexicon, "note", {"path": "a.txt", "text": "hello"}, lambda call: reply)


class NoteTest(unittest.TestCase):
    def test_an_absent_file_is_written(self):
        change = plan(Reply(1, stderr=b"cat: a.txt: No such file or directory"))
        self.assertEqual((change.action, change.effects[0].call.name), ("create", "write"))

    def test_a_matching_file_is_left_alone(self):
        self.assertEqual(plan(Reply(0, b"hello")).effects, [])

    def test_an_unreadable_file_is_not_taken_for_an_absent_one(self):
        with self.assertRaises(Problem):
            plan(Reply(1, stderr=b"cat: a.txt: Permission denied"))
