import threading

from trendtui.engine.cache import cached_property


def test_paused_property_does_not_block_other_instance():
    has_paused, can_resume = threading.Event(), threading.Event()

    class Reader:
        def __init__(self, should_pause):
            self.should_pause = should_pause

        @cached_property
        def is_resumed(self):
            has_paused.set()
            return can_resume.wait(5) if self.should_pause else False

    paused_reader = Reader(should_pause=True)
    thread = threading.Thread(target=lambda: paused_reader.is_resumed)
    thread.start()
    has_paused.wait()
    assert not Reader(should_pause=False).is_resumed
    can_resume.set()
    thread.join()
    assert paused_reader.is_resumed
