package tailrace.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.function.RunnableWithException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The Node process of one subtask, and the frames to and from it. */
final class Child {
  private static final Logger OUTPUT_LOG = LoggerFactory.getLogger("tailrace.output");
  /** Frames get descriptors of their own, so nothing that a job prints or reads can touch them. */
  private static final String SCRIPT = "exec \"${TAILRACE_NODE:-node}\" \"$@\" 3<&0 4>&1 0</dev/null 1>&2";
  private static final String ENTRY = "node_modules/tailrace/dist/flink-child.js";
  private static final int SECONDS_TO_EXIT = 5;
  private static final int LINES_KEPT = 30;
  private static final int CANNOT_EXECUTE = 126;
  private static final int NOT_FOUND = 127;
  private static final byte[] NO_MORE = new byte[0];

  private final String name;
  private final Consumer<Throwable> fail;
  private final Path tempFolder;
  private final Process process;
  private final Thread printer;
  private final BlockingQueue<byte[]> unsent = new LinkedBlockingQueue<>();
  private final Queue<String> lastLines = new ArrayDeque<>();
  private volatile boolean isOver;
  private boolean hasSpoken;

  Child(Path payload, int address, TaskInfo task, Consumer<Throwable> fail) throws IOException {
    this.fail = fail;
    name = task.getTaskNameWithSubtasks();
    tempFolder = Files.createTempDirectory(payload, "temp-");
    ProcessBuilder builder =
        new ProcessBuilder(
            "sh", "-c", SCRIPT, "sh", payload.resolve(ENTRY).toString(), payload.toString(),
            String.valueOf(address), String.valueOf(task.getNumberOfParallelSubtasks()));
    builder.environment().put("TMPDIR", tempFolder.toString());
    process = builder.start();
    printer = run("output", this::print);
    run("frames in", this::write);
  }

  void listen(Consumer<byte[]> receiver) {
    run("frames out", () -> read(receiver));
  }

  /** Queues a frame without blocking. Credit-based flow control limits the size of the queue. */
  void send(byte[] frame) {
    unsent.add(frame);
  }

  /** Returns when the process is gone, also if the task is interrupted. */
  void close() {
    isOver = true;
    // The child's own subprocesses are listed first, because they stop being its descendants when it exits.
    List<ProcessHandle> started = process.descendants().collect(Collectors.toList());
    unsent.add(NO_MORE);
    process.onExit().completeOnTimeout(process, SECONDS_TO_EXIT, SECONDS).join();
    started.forEach(ProcessHandle::destroyForcibly);
    process.toHandle().destroyForcibly();
    process.onExit().join();
    FileUtils.deleteDirectoryQuietly(tempFolder.toFile());
  }

  private Thread run(String purpose, RunnableWithException work) {
    Runnable guarded =
        () -> {
          try {
            work.run();
          } catch (Throwable error) {
            if (!isOver) fail.accept(error);
          }
        };
    Thread thread = new Thread(guarded, "Node " + purpose + " of " + name);
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  private void write() throws InterruptedException {
    try (DataOutputStream out = new DataOutputStream(process.getOutputStream())) {
      for (byte[] frame; (frame = unsent.take()) != NO_MORE; ) {
        out.writeInt(frame.length);
        out.write(frame);
        if (unsent.isEmpty()) out.flush();
      }
    } catch (IOException died) {
      // The reader thread reports the child's exit, with the exit code.
    }
  }

  private void read(Consumer<byte[]> receiver) throws InterruptedException {
    try (DataInputStream in = new DataInputStream(process.getInputStream())) {
      while (true) {
        byte[] frame = new byte[in.readInt()];
        in.readFully(frame);
        hasSpoken = true;
        if (Frame.kind(frame) != Frame.Kind.FAIL) receiver.accept(frame);
        else if (!isOver) fail.accept(JobFailure.of(Frame.text(frame), Frame.number(frame) == 1));
      }
    } catch (IOException ended) {
      if (!isOver) fail.accept(death());
    }
  }

  private void print() throws IOException {
    try (BufferedReader lines = new BufferedReader(new InputStreamReader(process.getErrorStream(), UTF_8))) {
      for (String line; (line = lines.readLine()) != null; ) {
        OUTPUT_LOG.info("{}", line);
        synchronized (lastLines) {
          if (lastLines.size() == LINES_KEPT) lastLines.remove();
          lastLines.add(line);
        }
      }
    }
  }

  private Exception death() throws InterruptedException {
    int code = process.waitFor();
    printer.join(1000);
    String output;
    synchronized (lastLines) {
      output = lastLines.isEmpty() ? "" : " Its last output:\n" + String.join("\n", lastLines);
    }
    if (hasSpoken || (code != CANNOT_EXECUTE && code != NOT_FOUND))
      return JobFailure.of("The Node process of " + name + " has died with code " + code + "." + output, true);
    return JobFailure.of(
        "A TaskManager cannot start Node. Put node on its PATH, or set TAILRACE_NODE in its environment." + output, false);
  }
}
