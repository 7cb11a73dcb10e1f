package tailrace.flink;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.operators.coordination.CoordinationResponse;
import org.apache.flink.streaming.api.operators.collect.CollectCoordinationResponse;
import org.apache.flink.util.SerializedValue;

/** Connects one subtask to the RpcCoordinator. A failed call may have lost a frame, so it fails the task. */
final class RpcClient {
  private final Environment environment;
  private final int address;
  private final Consumer<byte[]> receiver;
  private CompletableFuture<?> lastSent = CompletableFuture.completedFuture(null);
  private volatile boolean isClosed;

  RpcClient(Environment environment, int address, Consumer<byte[]> receiver) {
    this.environment = environment;
    this.address = address;
    this.receiver = receiver;
  }

  /** Collects frames until it is closed. */
  void open() {
    if (isClosed) return;
    call(null)
        .thenAcceptAsync(
            answer -> {
              framesOf(answer).forEach(receiver);
              open();
            })
        .exceptionally(this::fail);
  }

  /** Sends a frame after the previous one is acknowledged, so that frames keep their order. */
  void send(byte[] frame) {
    lastSent = lastSent.thenCompose(done -> call(frame));
    lastSent.exceptionally(this::fail);
  }

  void close() {
    isClosed = true;
  }

  private CompletableFuture<CoordinationResponse> call(byte[] frame) {
    try {
      RpcCoordinator.Request call = new RpcCoordinator.Request(environment.getTaskInfo().getAttemptNumber(), address, frame);
      return environment.getOperatorCoordinatorEventGateway().sendRequestToCoordinator(RpcCoordinator.ID, new SerializedValue<>(call));
    } catch (IOException error) {
      return CompletableFuture.failedFuture(error);
    }
  }

  private static List<byte[]> framesOf(CoordinationResponse answer) {
    try {
      return ((CollectCoordinationResponse) answer).getResults(BytePrimitiveArraySerializer.INSTANCE);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private <T> T fail(Throwable error) {
    if (!isClosed) environment.failExternally(error);
    return null;
  }
}
