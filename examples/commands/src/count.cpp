// Counts the distinct words on its standard input.
#include <chrono>
#include <iostream>
#include <string>
#include <unordered_set>

int main() {
  std::ios::sync_with_stdio(false);
  const auto start = std::chrono::steady_clock::now();
  std::unordered_set<std::string> distinct;
  long words = 0;
  for (std::string word; std::cin >> word; ++words) distinct.insert(word);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::cout << "distinct=" << distinct.size() << "\n";
  std::cout << "words_per_second=" << words / taken.count() << "\n";
}
