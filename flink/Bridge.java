package tailrace.flink;

import static org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.Partitioner;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.OutputTag;

/**
 * Builds the Flink job. The arguments are the number of the operator that leads, and then for each operator its name,
 * its parallelism and the numbers of those that feed it.
 */
public final class Bridge {
  private Bridge() {}

  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    int leader = Integer.parseInt(args[0]);
    List<SingleOutputStreamOperator<byte[]>> operators = new ArrayList<>();
    for (int at = 1; at < args.length; at += 3) {
      int index = operators.size();
      int parallelism = Integer.parseInt(args[at + 1]);
      DataStream<?> input =
          index == 0
              ? env.fromSource(new IdleSource(), WatermarkStrategy.noWatermarks(), "Tailrace").setParallelism(parallelism)
              : framesFor(index, args[at + 2].split(","), operators);
      SingleOutputStreamOperator<byte[]> operator = addOperator(input, args[at], index, index == leader);
      operators.add(operator.setParallelism(parallelism).uid(index == leader ? RpcCoordinator.UID : "operator-" + index));
    }
    env.executeAsync();
  }

  /** The side output that leads to an operator. */
  static OutputTag<byte[]> outputTo(int operator) {
    return new OutputTag<>("to-" + operator, BYTE_PRIMITIVE_ARRAY_TYPE_INFO);
  }

  private static <In> SingleOutputStreamOperator<byte[]> addOperator(
      DataStream<In> input, String name, int index, boolean leads) {
    ChildOperatorFactory<In> factory = leads ? new ChildOperatorFactory.Leading<>(index) : new ChildOperatorFactory<>(index);
    return input.transform(name, BYTE_PRIMITIVE_ARRAY_TYPE_INFO, factory);
  }

  private static DataStream<byte[]> framesFor(
      int index, String[] senders, List<SingleOutputStreamOperator<byte[]>> operators) {
    DataStream<byte[]> all = null;
    for (String sender : senders) {
      DataStream<byte[]> frames =
          operators.get(Integer.parseInt(sender)).getSideOutput(outputTo(index)).partitionCustom(new ByAddress(), new ByAddress());
      all = all == null ? frames : all.union(frames);
    }
    return all;
  }

  /** The sender has chosen the subtask. */
  private static final class ByAddress implements KeySelector<byte[], Integer>, Partitioner<Integer> {
    @Override
    public Integer getKey(byte[] frame) {
      return Frame.subtaskOf(frame);
    }

    @Override
    public int partition(Integer subtask, int subtasks) {
      return subtask;
    }
  }
}
