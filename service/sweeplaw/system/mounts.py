"""What kind of file system a path is on."""

from pathlib import Path

import psutil

_NETWORKED = frozenset(
    "9p afpfs afs beegfs ceph cifs fuse.ceph-fuse fuse.gcsfuse fuse.glusterfs fuse.juicefs fuse.s3fs "  # noqa: SIM905
    "fuse.sshfs gpfs lustre nfs nfs4 panfs smb3 smbfs wekafs".split()
)


def network_file_system(path: Path) -> str | None:
    """Its kind, where other machines may have it mounted too."""
    path = path.resolve()
    # A later mount on the same folder hides an earlier one.
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((kinds[each] for each in (path, *path.parents) if each in kinds), None)
    return kind if kind in _NETWORKED else None
