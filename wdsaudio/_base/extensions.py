"""The endings of file names that mean audio. What a file holds is always told by its content."""

_ENDINGS = (
    "3g2 3gp aac ac3 afc aif aifc aiff amr ape au caf eac3 flac m4a m4b mka mkv mov mp2 mp3 mp4 oga ogg opus "
    "rf64 snd sph spx tta voc w64 wav wave weba webm wma wv"
)
AUDIO_EXTENSIONS = frozenset(_ENDINGS.split())


def is_audio_name(name: str) -> bool:
    _, dot, ending = name.rpartition(".")
    return bool(dot) and ending.lower() in AUDIO_EXTENSIONS
