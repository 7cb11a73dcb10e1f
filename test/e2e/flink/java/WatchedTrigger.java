import org.apache.flink.streaming.api.windowing.triggers.Trigger;
import org.apache.flink.streaming.api.windowing.triggers.TriggerResult;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.api.windowing.windows.Window;

/** Leaves every decision to another trigger, and notes what Flink asks of it. */
final class WatchedTrigger<T, W extends Window> extends Trigger<T, W> {
  private final Trigger<? super T, W> trigger;
  private final Report report;
  /** Flink clears each window that went into a merge, before it hands over the record that caused it. */
  private int clearedSinceMerge = -1;

  WatchedTrigger(Trigger<? super T, W> trigger, Report report) {
    this.trigger = trigger;
    this.report = report;
  }

  @Override
  public TriggerResult onElement(T record, long time, W window, TriggerContext context) throws Exception {
    if (clearedSinceMerge > 1) report.reached("record that bridges sessions");
    clearedSinceMerge = -1;
    TriggerResult result = trigger.onElement(record, time, window, context);
    if (window instanceof TimeWindow bounds) {
      long watermark = context.getCurrentWatermark();
      long last = window.maxTimestamp();
      if (result.isFire()) report.reached(last <= watermark ? "late firing" : "early firing");
      if (time == bounds.getStart()) report.reached("record at the start of a window");
      if (time == last) report.reached("record at the end of a window");
      if (watermark == last) report.reached("record for a window that ends on the watermark");
      if (bounds.getStart() < 0 && bounds.getEnd() > 0) report.reached("window across zero");
      if (bounds.getEnd() <= 0) report.reached("window below zero");
    }
    return result;
  }

  @Override
  public TriggerResult onEventTime(long time, W window, TriggerContext context) throws Exception {
    Cause.current().timer(time, context.getCurrentWatermark());
    if (window instanceof TimeWindow bounds) Cause.current().window = bounds;
    if (time == context.getCurrentWatermark()) report.reached("timer on the watermark");
    return trigger.onEventTime(time, window, context);
  }

  @Override
  public TriggerResult onProcessingTime(long time, W window, TriggerContext context) throws Exception {
    return trigger.onProcessingTime(time, window, context);
  }

  @Override
  public boolean canMerge() {
    return trigger.canMerge();
  }

  @Override
  public void onMerge(W window, OnMergeContext context) throws Exception {
    report.reached("session that grows");
    clearedSinceMerge = 0;
    trigger.onMerge(window, context);
  }

  @Override
  public void clear(W window, TriggerContext context) throws Exception {
    if (clearedSinceMerge >= 0) clearedSinceMerge++;
    trigger.clear(window, context);
  }
}
