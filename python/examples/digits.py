"""Learns to read scikit-learn's 8×8 handwritten digits (Alpaydin and Kaynak, UCI)."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastmlp as fm

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)

net = fm.Network([64, 128, 10], output="softmax", seed=0)
net.fit(X_train, y_train, epochs=50, batch_size=32, optimizer=fm.Adam(3e-3))

print(net.summary())
print(f"test accuracy {(net.predict(X_test).argmax(axis=1) == y_test).mean():.3f}")
