package tailrace.flink;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.RejectedExecutionException;
import java.util.function.BooleanSupplier;
import org.apache.flink.api.common.TaskInfo;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeutils.base.array.BytePrimitiveArraySerializer;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import tailrace.flink.Frame.Kind;

/** Hands frames and checkpoint barriers to a Node child, and emits the frames that it gives back. */
final class ChildOperator<In> extends AbstractStreamOperator<byte[]> implements OneInputStreamOperator<In, byte[]> {
  private static final Logger JOB_LOG = LoggerFactory.getLogger("tailrace.job");
  /** The most data frames that the child may have received and not yet acknowledged. */
  private static final int MAX_UNTAKEN = 8;

  private final int index;
  private final MailboxExecutor mailbox;
  private final Map<Integer, OutputTag<byte[]>> outputs = new HashMap<>();
  /** The state that the child returned for its last barrier. */
  private ListState<byte[]> saved;
  private Child child;
  private RpcClient rpc;
  private Gauges gauges;
  private boolean isReady;
  private boolean isFinished;
  private boolean hasPassed;
  private int untaken;

  ChildOperator(StreamOperatorParameters<byte[]> parameters, int index) {
    super(parameters);
    this.index = index;
    mailbox = parameters.getMailboxExecutor();
  }

  @Override
  public void initializeState(StateInitializationContext context) throws Exception {
    saved = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("saved", BytePrimitiveArraySerializer.INSTANCE));
  }

  /** Flink begins no checkpoint before this has returned in every subtask. */
  @Override
  public void open() throws Exception {
    Environment environment = getContainingTask().getEnvironment();
    TaskInfo task = environment.getTaskInfo();
    int address = Frame.address(index, task.getIndexOfThisSubtask());
    gauges = new Gauges(getMetricGroup());
    child = new Child(Payload.folder(getRuntimeContext(), environment), address, task, environment::failExternally);
    rpc = new RpcClient(environment, address, child::send);
    byte[] restored = new byte[0];
    for (byte[] bytes : saved.get()) restored = bytes;
    child.send(Frame.of(Kind.START, 0, restored));
    child.listen(this::receive);
    rpc.open();
    waitUntil(() -> isReady || isFinished);
  }

  @Override
  public void processElement(StreamRecord<In> record) throws Exception {
    waitUntil(() -> untaken < MAX_UNTAKEN);
    untaken++;
    child.send((byte[]) record.getValue());
  }

  @Override
  public void prepareSnapshotPreBarrier(long checkpointId) throws Exception {
    // A source that is ending still runs a checkpoint that was waiting, and its mailbox would refuse the answer.
    if (isFinished) return;
    hasPassed = false;
    child.send(Frame.of(Kind.BARRIER, checkpointId));
    waitUntil(() -> hasPassed);
  }

  @Override
  public void notifyCheckpointComplete(long checkpointId) throws Exception {
    super.notifyCheckpointComplete(checkpointId);
    child.send(Frame.of(Kind.COMPLETE, checkpointId));
  }

  @Override
  public void close() throws Exception {
    if (rpc != null) rpc.close();
    if (child != null) child.close();
    super.close();
  }

  private void waitUntil(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) mailbox.yield();
  }

  /** Runs on the reader thread. Control frames are handled here, so that a backpressured task does not delay them. */
  private void receive(byte[] frame) {
    switch (Frame.kind(frame)) {
      case RPC:
      case TRIGGER:
        rpc.send(frame);
        break;
      case LOG:
        if (Frame.number(frame) == 0) JOB_LOG.info("{}", Frame.text(frame));
        else JOB_LOG.warn("{}", Frame.text(frame));
        break;
      case METRICS:
        gauges.update(Frame.text(frame));
        break;
      default:
        try {
          mailbox.execute(() -> receiveInOrder(frame), "A frame from Node");
        } catch (RejectedExecutionException ended) {
          // The task is over, and closes the child next.
        }
    }
  }

  private void receiveInOrder(byte[] frame) throws Exception {
    switch (Frame.kind(frame)) {
      case DATA:
        output.collect(outputs.computeIfAbsent(Frame.operatorOf(frame), Bridge::outputTo), new StreamRecord<>(frame));
        child.send(Frame.of(Kind.EMITTED, 0));
        break;
      case TAKEN:
        untaken--;
        break;
      case PASSED:
        saved.update(List.of(Frame.payload(frame)));
        hasPassed = true;
        break;
      case FINISH:
        IdleSource.end();
        isFinished = true;
        break;
      case READY:
        isReady = true;
        break;
      default:
        throw new IllegalStateException("The child has sent " + Frame.kind(frame));
    }
  }
}
