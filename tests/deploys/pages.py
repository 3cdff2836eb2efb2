"""Page loads of the Next.js app: a page, and then each hashed file that it names."""

import re

from support.basics import wait_for
from support.client import Load, request


class Browsers:
    """Loads pages from a port while `load` runs. `missing` has a release's name for each page that broke."""

    def __init__(self, port):
        self.port, self.files, self.missing = port, {}, []
        self.load = Load(port, "/shop", clients=2, pause=0.05, check=self._fetch_files)

    def _fetch_files(self, page):
        release = re.search(r'data-release="(\d+)"', page.decode())[1]
        self.files[release] = set(re.findall(r'/_next/static/[^"\\]+', page.decode()))
        if self.lacks(release):
            self.missing.append(release)
        return True

    def lacks(self, release):
        return [path for path in self.files[release] if request(self.port, path).status != 200]


def pages(site, share):
    """Through a deploy, a refused deploy and a rollback. Without nginx, the same page loads must break."""
    with site(probation="10s") as site:
        front, bare = Browsers(site.ports[8000]), Browsers(site.port)
        with front.load, bare.load, site.load(pause=0.3):
            wait_for(lambda: "1" in front.files)
            site.cluster.run("deploy", site.new_release(), timeout=300)
            site.cluster.run("deploy", site.new_release("healthy-500"), check=1, timeout=300)  # its pages work
            site.cluster.run("rollback")
        assert set(front.files) | set(bare.files) == {"1", "2", "3"} and site.releases() == {"1"}
        files = bare.files | front.files
        assert len(set(map(frozenset, files.values()))) == 3, "the builds' hashes do not differ"
        front.files = files
        late = [path for release in files for path in front.lacks(release)]  # for tabs that have stayed open
    failures = front.missing + front.load.lost + late
    return (f"{len(failures)} of {front.load.answered} page loads broke; without the recipe's nginx, "
            f"{len(bare.missing)} of {bare.load.answered} {failures[:5] or ''}"), not failures and bool(bare.missing)
