"""What the store has promised, and whether its answers keep to that."""

import threading


class Ledger:
    def __init__(self, bench):
        self.made = []
        # Acknowledged, and gc has no right to them. Each value stands for one unbroken promise.
        self.kept = {}
        self.expired = set()
        self._bench = bench
        self._to_expire = []
        self._lock = threading.Lock()

    def acknowledge(self, builds, chance):
        with self._lock:
            self._to_expire += [build for build in builds if chance.random() < 0.6]
            self.kept |= dict.fromkeys(builds, object())

    def can_expire(self):
        return len(self._to_expire) >= 3

    def expire(self):
        """Returns builds that now look unused for decades. One more is as old, but pinned."""
        with self._lock:
            pinned, *builds = self._to_expire[:40]
            del self._to_expire[:40]
            for build in builds:
                del self.kept[build]
            self.expired.update(builds)
            self._bench.sql("INSERT INTO pins VALUES (?) ON CONFLICT DO NOTHING", pinned.id)
            self._age([pinned, *builds])
            return builds

    def age_again(self):
        """A download has counted as a use."""
        with self._lock:
            self._age(self.expired)

    def _age(self, builds):
        ids = ", ".join(f"'{build.id}'" for build in builds) or "NULL"
        self._bench.sql(f"UPDATE files SET added_at = 1 WHERE build_id IN ({ids})")
        self._bench.sql(f"DELETE FROM uses WHERE build_id IN ({ids})")

    def take_expired(self):
        """The newest, if any, to upload again while gc may be deleting it."""
        with self._lock:
            builds = sorted(self.expired, key=lambda build: build.program)[-1:]
            self.expired.difference_update(builds)
            return builds

    def check(self, server, build, leaf=None):
        """Any build may give only its own bytes. One that is kept must give them all."""
        promise = self.kept.get(build)
        answers = {route: server.get(route) for route in build.downloads()}
        frames = leaf and server.symbolize(build.id, [leaf])["results"][0].get("frames")
        with self._lock:
            is_owed = promise is not None and promise is self.kept.get(build)
        for route, path in build.downloads().items():
            status, _, body = answers[route]
            assert status != 200 or body == path.read_bytes(), f"wrong bytes from {route}"
            assert status == 200 or not is_owed, f"lost {route}: {status} {body}"
        if leaf and is_owed:
            assert [frame["function"] for frame in frames] == ["twice", "leaf"], frames
        return sum(answer.status == 200 for answer in answers.values())
