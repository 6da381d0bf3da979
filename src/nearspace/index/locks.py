"""Writers of one index take turns. Readers need no lock, since a snapshot never changes.

The locks are kept apart from the indexes, so that pickles and forked children start with free ones.
"""

import os
import threading
import weakref

_LOCKS: weakref.WeakKeyDictionary[object, threading.Lock] = weakref.WeakKeyDictionary()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOCKS.clear)


def lock_of(index: object) -> threading.Lock:
    return _LOCKS.setdefault(index, threading.Lock())
