"""Videos whose frames show their own number, as PyAV writes them."""

from fractions import Fraction

import av
import numpy as np

HEIGHT, WIDTH, BITS = 64, 96, 12


def numbered_frame(number, height=HEIGHT, width=WIDTH):
    """The upper half has a stripe for each bit. The lower half moves, so that B-frames pay."""
    y, x = np.mgrid[:height, :width]
    frame = np.stack([(x * 2 + number * 3) % 256, (y * 3 + number) % 256, x + y], -1)
    frame[: height // 2] = (255 * (number >> (x[0] * BITS // width) & 1))[:, None]
    return frame.astype("u1")


def numbers_of(frames):
    frames = np.asarray(frames)
    height, width = frames.shape[-3:-1]
    middles = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    return ((frames[..., height // 4, :, 0][..., middles] > 127) << np.arange(BITS)).sum(-1)


def write_video(path, numbers, codec="libx264", options=None, *, ticks=None, muxer=None, **more):
    """`ticks` has the time of each frame, in 300ths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size, has_sound = more.pop("size", (HEIGHT, WIDTH)), more.pop("has_sound", False)
    with av.open(str(path), "w", options=muxer or {}) as file:
        sound = file.add_stream("aac", 8000, layout="mono") if has_sound else None
        stream = file.add_stream(codec, 30, options=options or {"g": "10"})
        stream.height, stream.width = size
        stream.codec_context.time_base, stream.codec_context.thread_count = Fraction(1, 300), 1
        for name, value in more.items():
            setattr(stream.codec_context, name, value)
        for nth, number in enumerate(numbers):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number, *size))
            frame.pts, frame.time_base = (
                int(10 * nth if ticks is None else ticks[nth]),
                Fraction(1, 300),
            )
            file.mux(stream.encode(frame))
            if sound:
                noise = av.AudioFrame.from_ndarray(np.ones((1, 267), "f4") / 9, "fltp", "mono")
                noise.sample_rate, noise.pts = 8000, 267 * nth
                file.mux(sound.encode(noise))
        file.mux(stream.encode())
    return path


def read_video(path):
    """PyAV's upright frames, and their times."""
    with av.open(str(path)) as file:
        frames = list(file.decode(video=0))
        upright = [np.rot90(own.to_ndarray(format="rgb24"), own.rotation // 90) for own in frames]
        return np.stack(upright), [frame.time for frame in frames]
