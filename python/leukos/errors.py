"""What Leukos raises and warns of. Each message is the command's: what was found, and on a second line the way out."""


class LeukosError(Exception):
    """The base of every error here."""


class InputError(LeukosError, ValueError):
    """A file or an array cannot be used as asked."""


class DamagedFileError(InputError):
    """A file is cut off, or is not what its format requires."""


class SettingError(LeukosError, ValueError):
    """An option is out of range, or contradicts another."""


class FileError(LeukosError, OSError):
    """The operating system refused to read or write a file."""


class MissingFileError(FileError, FileNotFoundError):
    """A file is not there."""


class DownloadError(LeukosError, ConnectionError):
    """Pretrained weights did not arrive."""


class DatabaseError(LeukosError):
    """A run's database could not be read or written."""


class SkippedFilesWarning(UserWarning):
    """Some files could not be read, and the result leaves them out."""
