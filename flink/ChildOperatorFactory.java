package tailrace.flink;

import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.streaming.api.operators.AbstractStreamOperatorFactory;
import org.apache.flink.streaming.api.operators.CoordinatedOperatorFactory;
import org.apache.flink.streaming.api.operators.OneInputStreamOperatorFactory;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;

class ChildOperatorFactory<In> extends AbstractStreamOperatorFactory<byte[]>
    implements OneInputStreamOperatorFactory<In, byte[]> {
  private final int index;

  ChildOperatorFactory(int index) {
    this.index = index;
  }

  @Override
  @SuppressWarnings("unchecked")
  public <T extends StreamOperator<byte[]>> T createStreamOperator(StreamOperatorParameters<byte[]> parameters) {
    return (T) new ChildOperator<In>(parameters, index);
  }

  @Override
  @SuppressWarnings("rawtypes")
  public Class<? extends StreamOperator> getStreamOperatorClass(ClassLoader loader) {
    return ChildOperator.class;
  }

  /** The factory of the leader's operator, which has the RpcCoordinator. */
  static final class Leading<In> extends ChildOperatorFactory<In> implements CoordinatedOperatorFactory<byte[]> {
    Leading(int index) {
      super(index);
    }

    @Override
    public OperatorCoordinator.Provider getCoordinatorProvider(String name, OperatorID id) {
      return new RpcCoordinator.Factory();
    }
  }
}
