#pragma once

namespace fisherkit {

// Compensated summation of finite terms. Knuth's TwoSum computes the exact rounding error of each
// addition, and the errors are accumulated separately.
class CompensatedSum {
  public:
    CompensatedSum& operator+=(double term) {
        const double sum = sum_ + term;
        const double rounded_term = sum - sum_;
        error_ += (sum_ - (sum - rounded_term)) + (term - rounded_term);
        sum_ = sum;
        return *this;
    }

    [[nodiscard]] double value() const { return sum_ + error_; }

  private:
    double sum_ = 0;
    double error_ = 0;
};

}  // namespace fisherkit
