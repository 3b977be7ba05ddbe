from os import PathLike

from strida import Array

def load(path: str | PathLike[str], mmap: bool = False) -> dict[str, Array]: ...
