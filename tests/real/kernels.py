"""Well-known algorithms, written as a user would write them from the manual."""

import math

import numpy as np

from dslc import Const, atomic_add, atomic_cas, f32, i32, kernel, parallel, u32, u64


@kernel
def top_k(x, values, indices):
    k = values.shape[1]
    for row in parallel(len(x)):
        best = np.full(k, -np.inf, dtype=x.dtype)
        where = np.full(k, -1, dtype=i32)
        for column, value in enumerate(x[row]):
            if value > best[k - 1]:
                j = k - 1
                while j > 0 and best[j - 1] < value:
                    best[j], where[j] = best[j - 1], where[j - 1]
                    j -= 1
                best[j], where[j] = value, column
        values[row] = best
        indices[row] = where


@kernel
def exclusive_scan(a):
    """Blelloch's two sweeps, for a length that is a power of two."""
    n = len(a)
    d = 1
    while d < n:
        for i in parallel(range(0, n, 2 * d)):
            a[i + 2 * d - 1] += a[i + d - 1]
        d *= 2
    a[n - 1] = 0
    d = n // 2
    while d >= 1:
        for i in parallel(range(0, n, 2 * d)):
            left = a[i + d - 1]
            a[i + d - 1] = a[i + 2 * d - 1]
            a[i + 2 * d - 1] += left
        d //= 2


@kernel(float=f32)
def soft_spheres(positions, box, cutoff, forces):
    """Repulsion in a periodic box, by cell lists. Returns the energy."""
    n = len(positions)
    side = int(box / cutoff)
    cell, slot = np.empty(n, i32), np.empty(n, i32)
    counts = np.zeros(side**3, i32)
    for i in parallel(n):
        cx, cy, cz = (positions[i] * (side / box)).astype(i32) % side
        cell[i] = (cx * side + cy) * side + cz
        slot[i] = atomic_add(counts, cell[i], 1)
    start = np.zeros(side**3 + 1, i32)
    start[1:] = np.cumsum(counts)
    order = np.empty(n, i32)
    for i in parallel(n):
        order[start[cell[i]] + slot[i]] = i

    energy = 0.0
    for i in parallel(n):
        cx, rest = divmod(cell[i], side * side)
        cy, cz = divmod(rest, side)
        force = np.zeros(3, f32)
        for near in range(27):  # three loops over the tuple (-1, 0, 1) take seconds to compile
            ox, oy, oz = near // 9 - 1, near // 3 % 3 - 1, near % 3 - 1
            other = ((cx + ox) % side * side + (cy + oy) % side) * side + (cz + oz) % side
            for j in order[start[other] : start[other + 1]]:
                if j == i:
                    continue
                apart = positions[i] - positions[j]
                apart -= box * np.round(apart / box)
                distance = math.sqrt(apart @ apart)
                if distance < cutoff:
                    force += (cutoff - distance) / distance * apart
                    energy += 0.25 * (cutoff - distance) ** 2
        forces[i] = force
    return energy


def wide_product(a, b):
    product = u64(a) * u64(b)
    return u32(product >> 32), u32(product & 0xFFFFFFFF)


def philox(c0, c1, c2, c3, k0, k1):
    for _ in range(10):
        high0, low0 = wide_product(0xD2511F53, c0)
        high1, low1 = wide_product(0xCD9E8D57, c2)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return c0, c1, c2, c3


def uniform(bits):
    return (f32(bits >> 8) + 0.5) * 2.0**-24


@kernel
def call_price(paths, steps, seed, spot, strike, rate, volatility, years):
    dt = years / steps
    drift, shock = (rate - 0.5 * volatility**2) * dt, volatility * math.sqrt(dt)
    total = 0.0
    for path in parallel(paths):
        price = spot
        for step in range(steps):
            a, b, _, _ = philox(u32(path), u32(step), u32(0), u32(0), u32(seed), u32(0))
            normal = math.sqrt(-2 * math.log(uniform(a))) * math.cos(2 * math.pi * uniform(b))
            price *= math.exp(drift + shock * normal)
        total += max(price - strike, 0.0)
    return math.exp(-rate * years) * total / paths


@kernel
def radix_sort(keys, chunk: Const[int] = 1024):
    n = len(keys)
    chunks = (n + chunk - 1) // chunk
    source, target = keys, np.empty_like(keys)
    for shift in range(0, 32, 8):
        counts = np.zeros((256, chunks), i32)
        for c in parallel(chunks):
            for i in range(c * chunk, min(n, (c + 1) * chunk)):
                counts[(source[i] >> shift) & 255, c] += 1
        offsets = (np.cumsum(counts.ravel()) - counts.ravel()).reshape(256, chunks)
        for c in parallel(chunks):
            places = offsets[:, c].copy()
            for i in range(c * chunk, min(n, (c + 1) * chunk)):
                digit = (source[i] >> shift) & 255
                target[places[digit]] = source[i]
                places[digit] += 1
        source, target = target, source


@kernel(float=f32)
def fft(real, imaginary):
    """Transforms each row in place. Its length is a power of two."""
    n = real.shape[1]
    bits = round(math.log2(n))
    angles = -2 * np.pi * np.arange(n // 2) / n
    cosines, sines = np.cos(angles), np.sin(angles)
    for row in parallel(len(real)):
        re, im = real[row], imaginary[row]
        for i in range(n):
            j = 0
            for bit in range(bits):
                j |= ((i >> bit) & 1) << (bits - 1 - bit)
            if j > i:
                re[i], re[j] = re[j], re[i]
                im[i], im[j] = im[j], im[i]
        for stage in range(bits):
            half = 1 << stage
            for pair in parallel(n // 2):
                group, k = divmod(pair, half)
                p = group * 2 * half + k
                q = p + half
                c, s = cosines[k * (n // (2 * half))], sines[k * (n // (2 * half))]
                turned_re, turned_im = c * re[q] - s * im[q], c * im[q] + s * re[q]
                re[q], im[q] = re[p] - turned_re, im[p] - turned_im
                re[p] += turned_re
                im[p] += turned_im


@kernel
def edit_distance(a, b):
    n, m = len(a), len(b)
    d = np.empty((n + 1, m + 1), i32)
    d[:, 0] = np.arange(n + 1)
    d[0, :] = np.arange(m + 1)
    for diagonal in range(2, n + m + 1):
        for i in parallel(range(max(1, diagonal - m), min(n, diagonal - 1) + 1)):
            j = diagonal - i
            d[i, j] = min(d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
    return d[n, m]


@kernel
def breadth_first(starts, neighbours, source):
    n = len(starts) - 1
    depths = np.full(n, -1, i32)
    frontier, following = np.empty(n, i32), np.empty(n, i32)
    depths[source], frontier[0] = 0, source
    size, depth = 1, 0
    while size > 0:
        found = np.zeros(1, i32)
        depth += 1
        for place in parallel(size):
            node = frontier[place]
            for other in neighbours[starts[node] : starts[node + 1]]:
                if atomic_cas(depths, other, -1, depth) == -1:
                    following[atomic_add(found, 0, 1)] = other
        frontier, following = following, frontier
        size = found[0]
    return depths


@kernel
def median_filter(image, out, radius: Const[int]):
    h, w = image.shape
    for y, x in parallel(h, w):
        window = np.empty((2 * radius + 1) ** 2, image.dtype)
        filled = 0
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                value = image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)]
                j = filled
                while j > 0 and window[j - 1] > value:
                    window[j] = window[j - 1]
                    j -= 1
                window[j] = value
                filled += 1
        out[y, x] = window[filled // 2]


def sparse_product(starts, columns, entries, x):
    y = np.empty_like(x)
    for i in parallel(len(y)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += entries[e] * x[columns[e]]
        y[i] = total
    return y


@kernel
def conjugate_gradient(starts, columns, entries, b, tolerance, limit):
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    square = residual @ residual
    for step in range(limit):
        bent = sparse_product(starts, columns, entries, direction)
        alpha = square / (direction @ bent)
        x += alpha * direction
        residual -= alpha * bent
        square, earlier = residual @ residual, square
        if math.sqrt(square) < tolerance:
            return x, step + 1
        direction = residual + (square / earlier) * direction
    return x, limit
