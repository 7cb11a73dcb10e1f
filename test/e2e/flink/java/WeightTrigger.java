import org.apache.flink.api.common.state.ReducingState;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.triggers.TriggerResult;
import org.apache.flink.streaming.api.windowing.windows.Window;

/** The twin of weightTrigger in tailrace-job.ts. */
final class WeightTrigger<W extends Window> extends Trigger<Event, W> {
  private final ReducingStateDescriptor<Long> descriptor =
      new ReducingStateDescriptor<>("weight", Long::sum, Types.LONG);
  private final long limit;
  private final long delay;

  WeightTrigger(long limit, long delay) {
    this.limit = limit;
    this.delay = delay;
  }

  @Override
  public TriggerResult onElement(Event event, long time, W window, TriggerContext context) throws Exception {
    if (event.value == 0) return TriggerResult.PURGE;
    if (event.value > 0) context.registerEventTimeTimer(time + delay);
    else context.deleteEventTimeTimer(time + delay - 1);
    ReducingState<Long> weight = context.getPartitionedState(descriptor);
    weight.add(Math.abs(event.value));
    if (weight.get() < limit) return TriggerResult.CONTINUE;
    weight.clear();
    return TriggerResult.FIRE_AND_PURGE;
  }

  @Override
  public TriggerResult onEventTime(long time, W window, TriggerContext context) throws Exception {
    ReducingState<Long> weight = context.getPartitionedState(descriptor);
    if (weight.get() == null) return TriggerResult.CONTINUE;
    if (weight.get() % 2 == 1) {
      weight.add(1L);
      context.registerEventTimeTimer(time + 2);
    }
    return TriggerResult.FIRE;
  }

  @Override
  public TriggerResult onProcessingTime(long time, W window, TriggerContext context) {
    return TriggerResult.CONTINUE;
  }

  @Override
  public boolean canMerge() {
    return true;
  }

  @Override
  public void onMerge(W window, OnMergeContext context) {
    context.mergePartitionedState(descriptor);
    context.registerEventTimeTimer(window.maxTimestamp() - 1);
  }

  @Override
  public void clear(W window, TriggerContext context) {
    context.getPartitionedState(descriptor).clear();
  }
}
