"""MP3 files with random side information. They reach what encoders do not write, such as mixed blocks.

Their main data is random too. That is valid, since any bits are a sequence of Huffman codes.
"""

import math

RATES = (44100, 48000, 32000, 22050, 24000, 16000, 11025, 12000, 8000)
MODES = ("mono", "stereo", "joint")
_KILOBITS = {True: (128, 160, 192, 224, 256, 320), False: (80, 96, 112, 128, 144, 160)}  # Codes 9 to 14.
_LINBITS = [0] * 16 + [1, 2, 3, 4, 6, 8, 10, 13, 4, 5, 6, 7, 8, 9, 11, 13]
_SCALE_FACTOR_BITS = 180  # At most.


def write_mp3(rate, mode, count, random):
    """A file of `count` MP3 frames."""
    version, rate_code = divmod(RATES.index(rate), 3)
    is_mpeg1, channels = version == 0, 1 if mode == "mono" else 2
    granules, side_size = 1 + is_mpeg1, 2 + 15 * channels if is_mpeg1 else 1 + 8 * channels
    frames, reservoir, blocks = [], 0, [_blocks(rate, random) for _ in range(channels)]
    for _ in range(count):
        code, padded, has_crc = (int(value) for value in random.integers([9, 0, 0], [15, 2, 2]))
        stereo = int(random.integers(4)) if mode == "joint" else 0
        size = granules * 72000 * _KILOBITS[is_mpeg1][code - 9] // rate + padded
        payload = size - 4 - 2 * has_crc - side_size
        begin = int(random.integers(min(reservoir, 511 if is_mpeg1 else 255) + 1))
        fields = [(0x7FF, 11), ((3, 2, 0)[version], 2), (1, 2), (1 - has_crc, 1), (code, 4), (rate_code, 2)]
        fields += [(padded << 1, 2), ((3, 0, 1)[MODES.index(mode)], 2), (stereo, 2), (0, 4 + 16 * has_crc)]
        fields += [(begin, 8 + is_mpeg1), (0, 7 - 2 * channels if is_mpeg1 else channels)]
        fields += [(random.integers(16), 4) for _ in range(channels * is_mpeg1)]
        left = 8 * (begin + payload)
        for number in range(granules * channels):
            channel = number % channels
            # Intensity stereo begins where the right channel's lines end, so that is made early.
            most = 400 if channel and stereo & 1 else min(4095, left // (granules * channels - number))
            length = int(random.integers(_SCALE_FACTOR_BITS, most + 1))
            fields += _granule(length, *next(blocks[channel]), rate, random)
            left -= length
        bits = "".join(f"{value:0{width}b}" for value, width in fields)
        frames.append(int(bits, 2).to_bytes(len(bits) // 8) + random.bytes(payload))
        reservoir = left // 8
    return b"".join(frames)


def _blocks(rate, random):
    """Block types in an order that the standard allows, each with whether it is mixed."""
    while True:
        is_mixed = rate > 8000 and random.random() < 0.4
        for block_type in [0] * random.integers(4) + [1] + [2] * random.integers(3) + [3]:
            yield block_type, is_mixed


def _granule(length, block_type, is_mixed, rate, random):
    tables = random.integers(random.choice([16, 32]), size=3)
    linbits = max(_LINBITS[table] for table in tables)
    big_values = random.integers(min(288, (length - _SCALE_FACTOR_BITS) // (12 + 2 * linbits)) + 1)
    gain = 198 - round(16 / 3 * math.log2(15 + 2**linbits))  # Keeps the samples within about full scale.
    compress_bits = 4 if rate >= 32000 else 9
    fields = [(length, 12), (big_values, 9), (gain, 8), (random.integers(1 << compress_bits), compress_bits)]
    if block_type:
        fields += [(1, 1), (block_type, 2), (int(is_mixed), 1), (tables[0], 5), (tables[1], 5)]
        fields += [(random.integers(3), 3) for _ in range(3)]
    else:
        fields += [(0, 1), *((table, 5) for table in tables), (random.integers(128), 7)]
    flags = 3 if rate >= 32000 else 2
    return [*fields, (random.integers(1 << flags), flags)]
