package tailrace.flink;

import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.runtime.checkpoint.PendingCheckpoint;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.operators.coordination.CoordinationRequest;
import org.apache.flink.runtime.operators.coordination.CoordinationRequestHandler;
import org.apache.flink.runtime.operators.coordination.CoordinationResponse;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.runtime.operators.coordination.OperatorEvent;
import org.apache.flink.streaming.api.graph.StreamGraphHasherV2;
import org.apache.flink.streaming.api.operators.collect.CollectCoordinationResponse;
import tailrace.flink.Frame.Kind;

/** Runs in the JobManager, and carries frames between children where no edge leads, such as against the flow. */
final class RpcCoordinator implements OperatorCoordinator, CoordinationRequestHandler {
  static final String UID = "leader";
  static final OperatorID ID = new OperatorID(StreamGraphHasherV2.generateUserSpecifiedHash(UID));
  /** These two keep an answer well within the limits of Flink's RPC. */
  private static final int WAIT_MS = 3000;
  private static final int ANSWER_BYTES = 1 << 20;
  private static final int RETRY_MS = 100;

  private final Context context;
  /** The inbox of each address. All subtasks restart together, so they have one attempt number. */
  private final Map<Integer, Inbox> inboxes = new HashMap<>();
  private int attempt;

  private RpcCoordinator(Context context) {
    this.context = context;
  }

  /** Delivers a frame. A request without a frame polls the subtask's inbox. */
  static final class Request implements CoordinationRequest {
    final int attempt;
    final int address;
    final byte[] frame;

    Request(int attempt, int address, byte[] frame) {
      this.attempt = attempt;
      this.address = address;
      this.frame = frame;
    }
  }

  static final class Factory implements Provider {
    @Override
    public OperatorID getOperatorId() {
      return ID;
    }

    @Override
    public OperatorCoordinator create(Context context) {
      return new RpcCoordinator(context);
    }
  }

  private static final class Inbox {
    final Queue<byte[]> frames = new ArrayDeque<>();
    CompletableFuture<Void> arrival = new CompletableFuture<>();

    void put(byte[] frame) {
      frames.add(frame);
      arrival.complete(null);
    }
  }

  @Override
  public synchronized CompletableFuture<CoordinationResponse> handleCoordinationRequest(CoordinationRequest request) {
    Request call = (Request) request;
    if (call.attempt < attempt) return CompletableFuture.failedFuture(new Exception("The job has restarted."));
    if (call.attempt > attempt) inboxes.clear();
    attempt = call.attempt;
    if (call.frame == null) return collect(inboxOf(call.address));
    if (Frame.kind(call.frame) == Kind.TRIGGER) triggerCheckpoint(attempt);
    else inboxOf(Frame.number(call.frame)).put(Frame.of(Kind.RPC, call.address, Frame.payload(call.frame)));
    return completedFuture(answer(List.of()));
  }

  @Override
  public void checkpointCoordinator(long checkpointId, CompletableFuture<byte[]> result) {
    PendingCheckpoint pending = context.getCheckpointCoordinator().getPendingCheckpoints().get(checkpointId);
    boolean isSavepoint = pending != null && !pending.canBeSubsumed();
    if (isSavepoint) {
      result.completeExceptionally(
          JobFailure.of("A savepoint of Flink would not hold this job's state. Take one with: tailrace savepoint", true));
      return;
    }
    synchronized (this) {
      for (Inbox inbox : inboxes.values()) inbox.put(Frame.of(Kind.COMING, checkpointId));
    }
    result.complete(new byte[0]);
  }

  @Override
  public synchronized void close() {
    attempt = Integer.MAX_VALUE;
  }

  private Inbox inboxOf(int address) {
    return inboxes.computeIfAbsent(address, unused -> new Inbox());
  }

  private CompletableFuture<CoordinationResponse> collect(Inbox inbox) {
    if (!inbox.frames.isEmpty()) return completedFuture(takeFrom(inbox));
    inbox.arrival = new CompletableFuture<Void>().completeOnTimeout(null, WAIT_MS, MILLISECONDS);
    return inbox.arrival.thenApply(unused -> takeFrom(inbox));
  }

  private synchronized CoordinationResponse takeFrom(Inbox inbox) {
    List<byte[]> frames = new ArrayList<>();
    for (int bytes = 0; bytes < ANSWER_BYTES && !inbox.frames.isEmpty(); ) {
      bytes += inbox.frames.element().length;
      frames.add(inbox.frames.remove());
    }
    return answer(frames);
  }

  /** Flink deserializes an answer without the job's class loader, so the answer must be one of Flink's classes. */
  private static CoordinationResponse answer(List<byte[]> frames) {
    List<byte[]> serialized = new ArrayList<>();
    for (byte[] frame : frames)
      serialized.add(ByteBuffer.allocate(Integer.BYTES + frame.length).putInt(frame.length).put(frame).array());
    return new CollectCoordinationResponse("", 0, serialized);
  }

  /** Retries, because Flink refuses a checkpoint until the JobManager knows that every subtask is running. */
  private void triggerCheckpoint(int ofAttempt) {
    context
        .getCheckpointCoordinator()
        .triggerCheckpoint(false)
        .whenCompleteAsync(
            (checkpoint, refusal) -> {
              if (refusal != null && isCurrent(ofAttempt)) triggerCheckpoint(ofAttempt);
            },
            CompletableFuture.delayedExecutor(RETRY_MS, MILLISECONDS));
  }

  private synchronized boolean isCurrent(int ofAttempt) {
    return attempt == ofAttempt;
  }

  @Override
  public void start() {}

  @Override
  public void handleEventFromOperator(int subtask, int attemptNumber, OperatorEvent event) {}

  @Override
  public void notifyCheckpointComplete(long checkpointId) {}

  @Override
  public void resetToCheckpoint(long checkpointId, byte[] state) {}

  @Override
  public void subtaskReset(int subtask, long checkpointId) {}

  @Override
  public void executionAttemptFailed(int subtask, int attemptNumber, Throwable reason) {}

  @Override
  public void executionAttemptReady(int subtask, int attemptNumber, SubtaskGateway gateway) {}
}
