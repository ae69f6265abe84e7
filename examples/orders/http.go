package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/logd/logd/api"
)

const (
	// requestTimeout outlasts the election of a new leader.
	requestTimeout = 10 * time.Second
	maxBodyBytes   = 4 << 10
)

var errBadRequest = errors.New("bad request")

func (s *service) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /stock/{product}", endpoint(s.putStock))
	mux.Handle("GET /stock", endpoint(s.getStock))
	mux.Handle("PUT /orders/{id}", endpoint(s.putOrder))
	mux.Handle("DELETE /orders/{id}", endpoint(s.deleteOrder))
	mux.Handle("PUT /orders/{id}/payments/{reference}", endpoint(s.putPayment))
	mux.Handle("GET /customers/{customer}/orders", endpoint(s.getOrders))
	return http.MaxBytesHandler(mux, maxBodyBytes)
}

func (s *service) putStock(ctx context.Context, r *http.Request) (any, error) {
	var count struct {
		Units *int `json:"units"`
	}
	product := r.PathValue("product")
	if err := cmp.Or(decode(r, &count), checkName("product", product)); err != nil {
		return nil, err
	}
	if count.Units == nil || *count.Units < 0 {
		return nil, fmt.Errorf("%w: units must be 0 or more", errBadRequest)
	}
	return count, s.setStock(ctx, product, *count.Units)
}

func (s *service) getStock(ctx context.Context, _ *http.Request) (any, error) {
	stock := map[string]int{}
	for row, err := range s.stock.List(ctx, "") {
		if err != nil {
			return nil, err
		}
		stock[row.Key] = row.Value
	}
	return stock, nil
}

func (s *service) putOrder(ctx context.Context, r *http.Request) (any, error) {
	var order Placed
	if err := decode(r, &order); err != nil {
		return nil, err
	}
	id := r.PathValue("id")
	if err := cmp.Or(checkName("id", id), checkName("customer", order.Customer), checkName("product", order.Product)); err != nil {
		return nil, err
	}
	if order.Units < 1 {
		return nil, fmt.Errorf("%w: units must be 1 or more", errBadRequest)
	}
	position, err := s.placeOrder(ctx, id, order)
	return map[string]api.Position{"position": position}, err
}

func (s *service) deleteOrder(ctx context.Context, r *http.Request) (any, error) {
	id := r.PathValue("id")
	if err := checkName("id", id); err != nil {
		return nil, err
	}
	_, err := s.eraseOrder(ctx, id)
	return map[string]string{"erased": id}, err
}

func (s *service) putPayment(ctx context.Context, r *http.Request) (any, error) {
	id, reference := r.PathValue("id"), r.PathValue("reference")
	if err := cmp.Or(checkName("id", id), checkName("reference", reference)); err != nil {
		return nil, err
	}
	return map[string]string{"booked": reference}, s.ledger.book(ctx, reference, id)
}

func (s *service) getOrders(ctx context.Context, r *http.Request) (any, error) {
	seen, err := strconv.ParseUint(cmp.Or(r.FormValue("seen"), "0"), 10, 63)
	if err != nil {
		return nil, fmt.Errorf("%w: seen must be a position", errBadRequest)
	}
	return s.history.latestOrders(ctx, r.PathValue("customer"), api.Position(seen))
}

func decode(r *http.Request, body any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil {
		return fmt.Errorf("%w: read the body as JSON: %w", errBadRequest, err)
	}
	return nil
}

var namePattern = regexp.MustCompile(`^[\w.@+-]{1,100}$`)

// checkName keeps junk out of the log.
func checkName(field, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%w: %s must be 1 to 100 letters, digits or any of _.@+-", errBadRequest, field)
	}
	return nil
}

// endpoint answers with JSON.
type endpoint func(context.Context, *http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	reply, err := e(ctx, r)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		status, message := explain(err)
		if status >= http.StatusInternalServerError {
			slog.Error("a request failed", "method", r.Method, "path", r.URL.Path, "error", err)
		}
		w.WriteHeader(status)
		reply = map[string]string{"error": message}
	}
	_ = json.NewEncoder(w).Encode(reply) // It fails only if the caller has gone.
}

func explain(err error) (status int, message string) {
	switch {
	case errors.Is(err, errBadRequest), errors.Is(err, api.ErrPositionAhead):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, errOutOfStock), errors.Is(err, errIDTaken):
		return http.StatusConflict, err.Error()
	case errors.Is(err, api.ErrOutcomeUnknown):
		// After any other error, a write did not happen.
		return http.StatusGatewayTimeout, "it may or may not have happened; send the same request again"
	case errors.Is(err, api.ErrUnavailable), errors.Is(err, api.ErrOverloaded), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable, "try again later"
	}
	return http.StatusInternalServerError, "internal error"
}
