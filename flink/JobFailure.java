package tailrace.flink;

import org.apache.flink.runtime.execution.SuppressRestartsException;

/** Carries the words that the user is to read. It has no Java stack, so they are the end of what Flink reports. */
final class JobFailure extends Exception {
  private JobFailure(String message) {
    super(message, null, false, false);
  }

  static Exception of(String message, boolean canPass) {
    return canPass ? new JobFailure(message) : new SuppressRestartsException(new JobFailure(message));
  }
}
