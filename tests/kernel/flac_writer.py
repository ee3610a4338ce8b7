"""A FLAC writer (RFC 9639) that makes its choices at random, so it writes much that no encoder would."""

import numpy as np

INDEPENDENT, LEFT_SIDE, SIDE_RIGHT, MID_SIDE = 0, 8, 9, 10
KINDS = ("constant", "verbatim", "fixed", "linear")
_FIXED = ([], [1], [2, -1], [3, -3, 1], [4, -6, 4, -1])
_DEPTH_CODES = {8: 1, 12: 2, 16: 4, 20: 5, 24: 6}
_BLOCK_CODES = {192: 1, 576: 2, 1152: 3, 2304: 4, 4608: 5} | {1 << code: code for code in range(8, 16)}


def write_flac(samples, depth, block, random, *, stereo=None, **choices):
    """`samples` is [channels, frames]. A choice that is given holds for every subframe that allows it."""
    channels, frames = samples.shape
    info = _bits(max(block, 16), 16) * 2 + _bits(0, 48) + _bits(16000, 20) + _bits(channels - 1, 3)
    info += _bits(depth - 1, 5) + _bits(frames, 36) + _bits(0, 128)
    parts = [b"fLaC\x80\0\0\x22", _bytes(info)]
    for number, start in enumerate(range(0, frames, block)):
        mode = random.choice([INDEPENDENT, LEFT_SIDE, SIDE_RIGHT, MID_SIDE]) if stereo is None else stereo
        rows = samples[:, start : start + block].astype(np.int64)
        parts.append(_frame(rows, number, depth, mode if channels == 2 else INDEPENDENT, random, choices))
    return b"".join(parts)


def _bits(value, count):
    return format(int(value) % (1 << count), f"0{count}b") if count else ""


def _bytes(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def _with_crc(data, polynomial, width):
    crc = 0
    for byte in data:
        crc ^= byte << width - 8
        for _ in range(8):
            crc = crc << 1 ^ (polynomial if crc >> width - 1 else 0)
    return data + crc.to_bytes(width // 8)


def _frame(rows, number, depth, mode, random, choices):
    block, depths = rows.shape[1], [depth] * len(rows)
    if mode:
        left, right = rows
        first = {LEFT_SIDE: left, SIDE_RIGHT: left - right, MID_SIDE: left + right >> 1}[mode]
        rows = [first, right if mode == SIDE_RIGHT else left - right]
        depths[0 if mode == SIDE_RIGHT else 1] += 1
    block_code = _BLOCK_CODES.get(block, 6 if block <= 256 else 7)
    rate_code, rate = [(0, ""), (5, ""), (12, _bits(16, 8)), (13, _bits(16000, 16))][random.integers(4)]
    header = _bits(0xFFF8, 16) + _bits(block_code, 4) + _bits(rate_code, 4) + _bits(mode or len(rows) - 1, 4)
    header += _bits(_DEPTH_CODES.get(depth, 0) * random.integers(2), 3) + "0"
    header += "".join(_bits(byte, 8) for byte in chr(number).encode())
    header += _bits(block - 1, {6: 8, 7: 16}.get(block_code, 0)) + rate
    body = "".join(_subframe(*pair, random, **choices) for pair in zip(rows, depths, strict=True))
    return _with_crc(_with_crc(_bytes(header), 0x107, 8) + _bytes(body), 0x18005, 16)


def _subframe(row, depth, random, kind=None, order=None, **choices):
    union = int(np.bitwise_or.reduce(row))
    wasted = (union & -union).bit_length() - 1 if union else 0
    row, depth = row >> wasted, depth - wasted
    wasted_bits = "1" + _bits(1, wasted) if wasted else "0"
    kind = kind or random.choice(KINDS, p=[0.2, 0.1, 0.2, 0.5])
    if kind == "constant" and (row == row[0]).all():
        return _bits(0, 7) + wasted_bits + _bits(row[0], depth)
    if order is None:
        order = random.integers(5) if kind == "fixed" else random.integers(1, 33)
    if kind != "verbatim" and order < len(row):
        if kind == "fixed":
            code, coefficients, shift, predictor = 8 + order, _FIXED[order], 0, ""
        else:
            code, (coefficients, shift, predictor) = 31 + order, _predictor(order, random)
        residuals = (row - (np.convolve(row, [0, *coefficients])[: len(row)] >> shift))[order:]
        if np.abs(residuals).max() < 1 << 30:
            warm_up = "".join(_bits(sample, depth) for sample in row[:order])
            coded = _residuals(residuals, len(row), random, **choices)
            return _bits(code, 7) + wasted_bits + warm_up + predictor + coded
    return _bits(1, 7) + wasted_bits + "".join(_bits(sample, depth) for sample in row)


def _predictor(order, random):
    """Half of them predict about the last sample. The others are wild, and their sums pass 32 bits."""
    if random.integers(2):
        precision, shift = 15, random.integers(14)
        coefficients = random.integers(-(1 << shift) // 32, (1 << shift) // 32 + 1, order)
        coefficients[0] += (1 << shift) - 1
    else:
        precision, shift = random.integers(1, 16), random.integers(16)
        coefficients = random.integers(-1 << precision - 1, 1 << precision - 1, order)
    coded = "".join(_bits(coefficient, precision) for coefficient in coefficients)
    return coefficients, shift, _bits(precision - 1, 4) + _bits(shift, 5) + coded


def _residuals(residuals, block, random, escaped=0.15, parameter_bits=None):
    order = block - len(residuals)
    splits = random.choice([n for n in range(9) if block % (1 << n) == 0 and block >> n >= max(order, 1)])
    width = parameter_bits or random.integers(4, 6)
    escape, size = (1 << width) - 1, block >> splits
    parts = [_bits(width - 4, 2), _bits(splits, 4)]
    for end in range(size - order, len(residuals) + 1, size):
        partition = residuals[max(0, end - size) : end].tolist()
        folded = [2 * value if value >= 0 else -2 * value - 1 for value in partition]
        needed = max(folded, default=0).bit_length()
        # A parameter that is too small gives runs of up to 127 zeros.
        parameter = max(0, needed - random.choice([0, 1, 2, 2, 3, 3, 5, 7]))
        if parameter >= escape or random.random() < escaped:
            parts += [_bits(escape, width), _bits(needed, 5), *(_bits(value, needed) for value in partition)]
        else:
            parts.append(_bits(parameter, width))
            parts += ["0" * (value >> parameter) + "1" + _bits(value, parameter) for value in folded]
    return "".join(parts)
