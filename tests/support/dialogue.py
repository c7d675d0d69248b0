"""Talking to the record_* programs, which answer each line of input."""


def ready_pid(process):
    word, pid = process.stdout.readline().split()
    assert word == "ready"
    return int(pid)


def ask(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def await_words(stream, words):
    """Reads lines until one holds the words, and returns all that was read."""
    text = ""
    while words not in text:
        line = stream.readline()
        assert line, f"the stream ended without '{words}':\n{text}"
        text += line
    return text
